/* An input is what a client sends first. */
#include "fuzz.h"

#include "../unit/hello_completion.h"
#include "../unit/hello_reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct reading plain = parser_read(data, size, 0);
    const struct reading whole = parser_read(data, size, size);
    const struct reading split = parser_read(data, size, 1 + size % 13);

    REQUIRE(readings_agree(&plain, &whole) && readings_agree(&plain, &split));
    REQUIRE(plain.last != HELLO_DONE || plain.name_count > 0);
    REQUIRE(strnlen(plain.last_name, NAME_SIZE) <= MAX_NAME_LENGTH);
    REQUIRE(server_is_not_misled(data, size, &plain));
    REQUIRE(can_be_completed(data, plain.passed));
    return 0;
}
