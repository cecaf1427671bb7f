#include "third_party/tables/tables.h"
#define PARSED_BIAS TABLE_BIAS
