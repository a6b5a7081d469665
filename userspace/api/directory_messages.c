#include "api/directory_messages.h"

static const struct field endpoint_fields[] = {
    FIELD("network_id", field_text, struct api_endpoint, network_id, .is_required = true),
    FIELD("network", field_text, struct api_endpoint, network, .is_required = true),
    FIELD("addresses", field_strings, struct api_endpoint, addresses),
    FIELD("names", field_strings, struct api_endpoint, names),
    FIELD("links", field_strings, struct api_endpoint, links),
    {0},
};

const struct field api_container_fields[] = {
    FIELD("engine", field_text, struct api_container, engine, .is_required = true),
    FIELD("network_of", field_text, struct api_container, network_of),
    FIELD("internal", field_flag, struct api_container, is_internal),
    FIELD("endpoints", field_list, struct api_container, endpoints, .fields = endpoint_fields,
          .item_size = sizeof(struct api_endpoint)),
    {0},
};

const struct field api_listing_fields[] = {
    FIELD("engine", field_text, struct api_listing, engine, .is_required = true),
    FIELD("containers", field_strings, struct api_listing, containers),
    {0},
};
