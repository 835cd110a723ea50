// The corrections of line integrals that look across all views, and the one that must follow them.
#pragma once

#include "base/ranks.h"
#include "piazzi/base/internal/backend.h"
#include "problems/tomography/io/scan_source.h"

namespace piazzi::internal {

// Levels air, removes rings and undoes beam hardening, in this rank's views.
void RemoveArtefacts(const Ranks& ranks, const Corrections& corrections, Backend& host,
                     tomography::Scan& partition);

}  // namespace piazzi::internal
