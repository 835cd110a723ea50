// Calibrates a camera from the corners of a flat board, and says how far to trust each number.
//
//   example_camera_calibration WIDTH HEIGHT < CORNERS
//
// Each line is `view x y u v`: the image's number, the corner's place on the board, and its pixel.
// As the camera sees the board, its y axis is a clockwise quarter turn from its x axis.
#include <array>
#include <cmath>
#include <complex>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <map>
#include <vector>

#include "piazzi/evaluation/manifolds.h"
#include "piazzi/solver/covariance.h"
#include "piazzi/solver/solve.h"

namespace {

using Corner = std::array<double, 4>;  // x, y, u, v
using Lens = std::array<double, 6>;
constexpr const char* kLensNames[] = {"fx", "fy", "cx", "cy", "k1", "k2"};

struct View {
  std::vector<Corner> corners;
  std::array<double, 7> pose;  // From the board to the camera.
};

struct CornerError {
  static constexpr int kResiduals = 2, kData = 4;

  template <typename S, typename T>
  void operator()(const S* corner, const T* lens, const T* pose, T* residual) const {
    const piazzi::Vector<T, 3> point =
        piazzi::SE3<T>::Load(pose) * piazzi::Vector<T, 3>{corner[0], corner[1], 0.0};
    const T x = point[0] / point[2], y = point[1] / point[2], square = x * x + y * y;
    const T distortion = 1.0 + square * (lens[4] + square * lens[5]);
    residual[0] = lens[0] * distortion * x + lens[2] - corner[2];
    residual[1] = lens[1] * distortion * y + lens[3] - corner[3];
  }
};

// As if the board faced the camera. Its image is then turned, scaled and moved: a z + b.
std::array<double, 7> GuessPose(const std::vector<Corner>& corners, const Lens& lens) {
  const auto count = static_cast<double>(corners.size());
  std::complex<double> board, image, product;
  double square = 0;
  for (const Corner& corner : corners) {
    const std::complex z(corner[0], corner[1]);
    const std::complex w((corner[2] - lens[2]) / lens[0], (corner[3] - lens[3]) / lens[1]);
    board += z / count;
    image += w / count;
    product += w * conj(z) / count;
    square += norm(z) / count;
  }
  const std::complex a = (product - image * conj(board)) / (square - norm(board));
  const std::complex place = (image - a * board) / abs(a), turn = std::polar(1.0, arg(a) / 2);
  return {place.real(), place.imag(), 1 / abs(a), 0, 0, turn.imag(), turn.real()};
}

piazzi::Status Calibrate(std::map<int, View>& views, Lens lens) {
  piazzi::Problem problem;
  const piazzi::Variable<6> lens_id = problem.AddVariable<6>(lens.data());
  PIAZZI_RETURN_IF_ERROR(problem.SetName(lens_id, "the lens"));
  for (auto& [number, view] : views) {
    view.pose = GuessPose(view.corners, lens);
    const auto pose_id = problem.AddVariable(view.pose.data(), piazzi::SE3Manifold{});
    for (const Corner& corner : view.corners)
      problem.AddResidual(CornerError{}, corner, lens_id, pose_id);
  }
  const piazzi::Result<piazzi::Summary> summary = piazzi::Solve(problem);
  if (!summary.ok()) return summary.status();

  const piazzi::Result<piazzi::Covariance> covariance = piazzi::EstimateCovariance(problem);
  if (!covariance.ok()) return covariance.status();
  const piazzi::Result<std::vector<double>> marginal = covariance->Marginal(lens_id);
  if (!marginal.ok()) return marginal.status();

  // The pixels' variance is not known, so it is estimated from what the fit leaves over.
  const double variance = 2 * summary->final_cost / (summary->residual_rows - summary->parameters);
  std::printf("%zu views, pixel noise %.3f\n", views.size(), std::sqrt(variance));
  for (size_t i = 0; i < lens.size(); ++i) {
    std::printf("%s %10.4f +- %.4f\n", kLensNames[i], lens[i],
                std::sqrt(variance * (*marginal)[i * 6 + i]));
  }
  return {};
}

piazzi::Status Run(double width, double height) {
  if (!(width > 0 && height > 0))
    return piazzi::InvalidInput("usage: example_camera_calibration WIDTH HEIGHT < CORNERS");
  std::map<int, View> views;
  Corner c;
  for (int view = 0; !(std::cin >> std::ws).eof(); views[view].corners.push_back(c)) {
    if (!(std::cin >> view >> c[0] >> c[1] >> c[2] >> c[3]))
      return piazzi::InvalidInput("each line must be five numbers: view x y u v");
  }
  return Calibrate(views, {width, width, width / 2, height / 2, 0, 0});
}

}  // namespace

int main(int argc, char** argv) {
  const piazzi::Status status = argc == 3 ? Run(std::atof(argv[1]), std::atof(argv[2])) : Run(0, 0);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
}
