// The corrections that look around a pixel within its frame. They run on the host.
#pragma once

#include <vector>

namespace piazzi::internal {

// Some rows of a view. Its values are transmissions or line integrals.
struct Frame {
  int rows, columns;
  std::vector<float> values, weights;
};

// Gives pixels of weight 0 their neighbours' values, or `air` if they have none. False if the first
// or the last row has no other pixels.
bool FillGaps(float air, Frame& frame);
// Replaces the pixels whose line integral is more than `step` from the median of the nine around
// them.
void RemoveOutliers(float step, bool transmissions, Frame& frame);
// Divides the spectrum of the transmission by 1 + area |k|^2 (Paganin and others, 2002), with the
// area in pixels along each side. The frame is mirrored about its edges.
void RetrievePhase(double across, double down, Frame& frame);
// The pixels beyond which that filter is negligible.
int PhaseReach(double area);

}  // namespace piazzi::internal
