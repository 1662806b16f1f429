#include "shim/process.h"

struct settings shim_settings;
_Atomic bool shim_started;
