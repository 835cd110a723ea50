#pragma once

#include "problems/tomography/io/scan_source.h"

namespace piazzi::internal {

// Where the files can be read in several ways, reconstructs a thumbnail in each, and keeps the way
// that explains the views clearly best, or else the first. Every rank does the same by itself.
void SettleDoubts(int threads, ScanSource& source);

}  // namespace piazzi::internal
