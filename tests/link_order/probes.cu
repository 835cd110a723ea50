#ifndef __CUDACC__
#include "probes.h"

[[maybe_unused]] static const bool kAnnounced = Initialized(kCompiledFor) = CallsItsOwnCopies();
#endif
