#include "base/stamp.h"

const char build_stamp[] = "egressctl stamp " EGRESSCTL_STAMP;
