#include "piazzi/problems/tomography/streaming.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "solver/distributed/checkpoint.h"
#include "tests/problems/tomography/scenes.h"
#include "tests/support/scratch_folder.h"

namespace piazzi::tomography {
namespace {

// Noisy counts of a head, through a detector with uneven gains that the flat field misses.
class Counts {
 public:
  explicit Counts(const Orbit& orbit) : geometry_(*MakeGeometry(orbit)) {
    values_ = ScanOf(HeadPhantom(geometry_.grid, 6.0 / orbit.columns), geometry_).projections;
    const std::vector<float> gains = RandomValues(geometry_.pixels_per_view(), 1),
                             noise = RandomValues(geometry_.pixel_count(), 2);
    for (size_t i = 0; i < values_.size(); ++i) {
      values_[i] = 2e4f * std::exp(0.02f * gains[i % gains.size()] + 0.01f * noise[i] - values_[i]);
    }
  }

  RawScan scan() const {
    const auto read = [this](std::array<int, 2> images, std::array<int, 2> rows, float* target) {
      for (int v = images[0]; v < images[1]; ++v) {
        const float* first = &values_[(v * geometry_.rows + rows[0]) * geometry_.columns];
        target = std::copy_n(first, (rows[1] - rows[0]) * geometry_.columns, target);
      }
      return Status();
    };
    RawScan raw{geometry_, {static_cast<int>(geometry_.views.size()), read}};
    raw.white_level = 2e4;
    return raw;
  }

 private:
  Geometry geometry_;
  std::vector<float> values_;
};

std::vector<float> Streamed(const Counts& counts, Method method, int slab_slices, Device device,
                            ProjectorKind projector = ProjectorKind::kAuto,
                            Context context = SharedContext()) {
  ReconstructOptions options{method, device};
  options.slab_slices = slab_slices;
  options.projector = projector;
  if (method == Method::kSirt) options.max_iterations = 5;
  const ScanStream stream = *ScanStream::Open(counts.scan(), {}, context);
  const Grid& grid = stream.header().geometry.grid;
  std::vector<float> volume;
  const auto write = [&](int first, Span<const float> values) {
    EXPECT_EQ(first * (grid.count() / grid.size[2]), volume.size());
    volume.insert(volume.end(), values.begin(), values.end());
    return Status();
  };
  EXPECT_EQ(Reconstruct(stream, write, options).status().message(), "");
  return volume;
}

Orbit Helix(Beam beam) {
  Orbit orbit = MakeOrbit(beam, 48, 12, 400, 4 * 360);
  orbit.rise_per_turn = 10;
  return orbit;
}

double HeadError(const Orbit& orbit, Method method, Device device) {
  const Geometry geometry = *MakeGeometry(orbit);
  const Phantom head = HeadPhantom(geometry.grid, 0.1);
  return RelativeError(
      Reconstruct(ScanOf(head, geometry), {method, device}, SharedContext())->volume,
      *SamplePhantom(head, geometry.grid, 2, SharedContext()));
}

using StreamingTest = testing::OnEachDevice;
PIAZZI_ON_EACH_DEVICE(StreamingTest);

TEST_P(StreamingTest, FbpDoesNotDependOnSlabsOrDevice) {
  for (const Orbit& orbit :
       {MakeOrbit(Beam::kParallel, 48, 21, 60, 180), MakeOrbit(Beam::kFan, 48, 9, 80),
        MakeOrbit(Beam::kCone, 48, 30, 80), Helix(Beam::kCone)}) {
    const Counts counts(orbit);
    const std::vector<float> whole = Streamed(counts, Method::kFbp, 0, Device::kCpu);
    for (const int slices : {0, 1, 7}) {
      EXPECT_LT(RelativeError(Streamed(counts, Method::kFbp, slices, device()), whole), 1e-4)
          << orbit.rows << " rows in slabs of " << slices;
    }
  }
}

// The rings of a slab are then found before its views are read.
TEST_P(StreamingTest, FdkInBatchesOfViewsGivesTheWholeVolume) {
  const Counts counts(MakeOrbit(Beam::kCone, 96, 60, 240));
  ContextOptions tight;
  tight.memory_limit = 32 << 20;
  EXPECT_LT(RelativeError(
                Streamed(counts, Method::kFbp, 16, device(), ProjectorKind::kAuto, Context(tight)),
                Streamed(counts, Method::kFbp, 0, Device::kCpu)),
            1e-4);
}

TEST_P(StreamingTest, IterativeMethodsBarelyDependOnSlabs) {
  const Counts counts(MakeOrbit(Beam::kParallel, 32, 24, 40, 180));
  for (const auto& [method, tolerance] :
       {std::pair{Method::kSirt, 1e-4}, {Method::kLeastSquares, 0.01}}) {
    for (const ProjectorKind kind : {ProjectorKind::kDirect, ProjectorKind::kFourier}) {
      EXPECT_LT(RelativeError(Streamed(counts, method, 8, device(), kind),
                              Streamed(counts, method, 0, device(), kind)),
                tolerance)
          << Name(method);
    }
  }
}

TEST_P(StreamingTest, AFailureOfTheWriterEndsTheRun) {
  const Counts counts(MakeOrbit(Beam::kParallel, 16, 12, 20, 180));
  ReconstructOptions options{Method::kFbp, device()};
  options.slab_slices = 2;
  const auto write = [](int first, Span<const float> /*values*/) {
    return first < 4 ? Status() : InvalidInput("no room");
  };
  const ScanStream stream = *ScanStream::Open(counts.scan(), {}, SharedContext());
  EXPECT_EQ(Reconstruct(stream, write, options).status().message(), "no room");
}

TEST_P(StreamingTest, CurvedDetectorsDoAsWellAsFlatOnes) {
  for (Orbit orbit : {MakeOrbit(Beam::kFan, 64, 1, 120), MakeOrbit(Beam::kCone, 32, 20, 60),
                      Helix(Beam::kCone)}) {
    orbit.source_to_axis /= 2;
    orbit.source_to_detector /= 2;
    for (const Method method : {Method::kFbp, Method::kCgls}) {
      orbit.curved = false;
      const double flat = HeadError(orbit, method, device());
      orbit.curved = true;
      EXPECT_LT(HeadError(orbit, method, device()), 1.15 * flat) << Name(method) << orbit.rows;
    }
  }
}

TEST_P(StreamingTest, FbpOfAHelixComesCloseToThatOfACircle) {
  for (const Beam beam : {Beam::kCone, Beam::kParallel}) {
    const double circle = HeadError(MakeOrbit(beam, 48, 48, 100), Method::kFbp, device());
    EXPECT_LT(HeadError(Helix(beam), Method::kFbp, device()), 1.5 * circle);
  }
}

// Release 0.1.0 gave a sample that is wider than the field a grid of 1.25 fields.
TEST(Streaming, AnOldCheckpointOfAWideSampleOpens) {
  const Geometry geometry = *MakeGeometry(MakeOrbit(Beam::kParallel, 34, 1, 40, 180));
  const Scan scan = ScanOf({{0.02, {1, -1, 0}, {45, 45, 5000}}}, geometry);
  const testing::ScratchFolder folder;
  ReconstructOptions options;
  options.checkpoint.path = folder.Path("old.checkpoint");
  const std::vector<float> saved(44 * 44, 0.02f);
  internal::Checkpoint({}, options.checkpoint, 1).Write<float>({}, {}, saved);
  options.checkpoint.resume = true;
  for (int run = 0; run < 2; ++run) {
    const Result<Reconstruction> result = Reconstruct(scan, options, SharedContext());
    ASSERT_OK(result);
    EXPECT_NEAR(result->volume[17 * 34 + 17], 0.02, 0.004);
  }
}

}  // namespace
}  // namespace piazzi::tomography
