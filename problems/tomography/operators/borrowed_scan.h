// The entry points for arrays that belong to somebody else, such as NumPy or PyTorch. Those on the
// context's GPU are read and written in the order of its stream.
#pragma once

#include <array>

#include "piazzi/problems/tomography/reconstruct.h"
#include "problems/tomography/operators/scan_arrays.h"

namespace piazzi::internal {

// As Reconstruct. If `volume` is given, the voxels go there, and not into the result.
Result<tomography::Reconstruction> Reconstruct(const ScanView& scan,
                                               const tomography::ReconstructOptions& options,
                                               Context& context, ArrayView<float> volume = {});

// As DenoiseTv. Both arrays are on one back end, and on the host they may be the same.
Status DenoiseTv(const std::array<int, 3>& size, ArrayView<const float> noisy,
                 ArrayView<float> denoised, double weight, int iterations, Device device,
                 Context& context);

}  // namespace piazzi::internal
