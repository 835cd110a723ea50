// What the bindings of tomography share. A geometry is a dictionary of the fields of
// tomography.Geometry, whose sizes are in NumPy's order.
#pragma once

#include "piazzi/problems/tomography/scan_files.h"
#include "problems/tomography/names.h"
#include "python/bindings/convert.h"

namespace piazzi::python {

tomography::Geometry ToGeometry(nb::dict fields);
nb::dict FieldsOf(const tomography::Geometry& geometry);
nb::dict ScanFields(tomography::Scan scan);
tomography::ReadScanOptions ReadScanOptionsOf(Keywords& keywords);
tomography::ReconstructOptions ReadReconstructOptions(Keywords& keywords);

void BindStreaming(nb::module_& module);

}  // namespace piazzi::python
