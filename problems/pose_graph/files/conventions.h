// Between the conventions of graph files and those of PoseGraph. Information is a packed upper
// triangle.
#pragma once

#include <array>
#include <vector>

#include "piazzi/problems/pose_graph/pose_graph.h"

namespace piazzi::internal {

// Moves a sighting from a sensor's frame to that of the body, or with `back` the other way. Its
// cost stays the same.
void MoveSighting(const PoseGraph::Offset& sensor, bool back, PoseGraph::Edge& edge);

// g2o stores a similarity as its logarithm, with the rotation before the translation.
std::array<double, 8> SimilarityFromFile(const double* logarithm);
std::array<double, 7> SimilarityToFile(const double* similarity);
// Exchanges the rows of rotation and translation, which is its own inverse.
void SwapSimilarityRows(std::vector<double>& information);

// From x, y, z, roll, pitch and yaw.
std::array<double, 7> PoseFromAngles(const double* numbers);
// From errors in those angles to errors in a quaternion, which are half as large.
void InformationFromAngles(double* information);
// TORO's order is xx, xy, yy, aa, xa, ya. Files with its tags and g2o's order exist too, and that
// is taken where it alone gives a positive definite matrix.
void InformationFromToro(double* information);
// For 2 or 3 rows. False unless the covariance is positive definite.
bool InformationFromCovariance(int rows, double* triangle);

}  // namespace piazzi::internal
