#include "piazzi/problems/deconvolution/dct.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tests/problems/deconvolution/reference.h"
#include "tests/support/environment.h"

namespace piazzi::imaging {
namespace {

using ::testing::HasSubstr;

// The factor on x[n] in output k, as DALI and, for the orthonormal type 1, SciPy document it.
double Entry(const DctOptions& options, int64_t length, int64_t n, int64_t k) {
  const auto size = static_cast<double>(length), i = static_cast<double>(n),
             j = static_cast<double>(k);
  const bool plain = !options.normalize;
  const double lifter = options.lifter;
  const double gain = lifter == 0 ? 1 : 1 + lifter / 2 * std::sin(M_PI * (j + 1) / lifter);
  if (options.type == 1) {
    const auto end = [&](int64_t at) { return at == 0 || at == length - 1 ? 0.5 : 1; };
    return gain * std::cos(M_PI * i * j / (size - 1)) *
           (plain ? end(n) : std::sqrt(2 * end(n) * end(k) / (size - 1)));
  }
  if (options.type == 2) {
    return gain * std::cos(M_PI * (i + 0.5) * j / size) *
           (plain ? 1 : std::sqrt((k == 0 ? 1 : 2) / size));
  }
  if (options.type == 3 && n == 0) return gain * (plain ? 0.5 : std::sqrt(1 / size));
  return gain * std::cos(M_PI * (options.type == 3 ? i : i + 0.5) * (j + 0.5) / size) *
         (plain ? 1 : std::sqrt(2 / size));
}

// An array [outer][length][inner], transformed along its middle.
struct Case {
  int64_t outer, length, inner;
  DctOptions options;

  int64_t outputs() const { return options.outputs > 0 ? options.outputs : length; }
};

template <typename T>
double RelativeError(const Case& c, const std::vector<T>& input, const std::vector<T>& output) {
  double error = 0, largest = 0;
  std::vector<double> row(c.length);
  for (int64_t k = 0; k < c.outputs(); ++k) {
    for (int64_t n = 0; n < c.length; ++n) row[n] = Entry(c.options, c.length, n, k);
    for (int64_t line = 0; line < c.outer * c.inner; ++line) {
      const int64_t outer = line / c.inner, inner = line % c.inner;
      const T* x = &input[outer * c.length * c.inner + inner];
      double sum = 0;
      for (int64_t n = 0; n < c.length; ++n) sum += row[n] * x[n * c.inner];
      const double difference = std::abs(sum - output[(outer * c.outputs() + k) * c.inner + inner]);
      error = std::isnan(difference) ? HUGE_VAL : std::max(error, difference);
      largest = std::max(largest, std::abs(sum));
    }
  }
  return error / largest;
}

class DctTest : public testing::OnEachDevice {
 protected:
  template <typename T>
  static void CheckBatch(const std::vector<Case>& cases, double tolerance) {
    std::vector<std::vector<T>> inputs, outputs;
    std::vector<DctSample<T>> batch;
    for (const Case& c : cases) {
      const auto values = testing::RandomPixels(c.outer * c.length * c.inner, batch.size(), -0.5F);
      batch.push_back({{c.outer, c.length, c.inner},
                       inputs.emplace_back(values.begin(), values.end()),
                       outputs.emplace_back(c.outer * c.outputs() * c.inner, NAN),
                       c.options});
    }
    const Status status = Dct(batch, {device()}, testing::SharedContext());
    ASSERT_TRUE(status.ok()) << status.message();
    for (size_t i = 0; i < cases.size(); ++i) {
      const Case& c = cases[i];
      EXPECT_LT(RelativeError(c, inputs[i], outputs[i]), tolerance)
          << "type " << c.options.type << ", " << c.outer << " x " << c.length << " x " << c.inner
          << " to " << c.outputs();
    }
  }

  static void Check(const std::vector<Case>& cases) {
    CheckBatch<float>(cases, 2e-6);
    CheckBatch<double>(cases, 1e-12);
  }
};
PIAZZI_ON_EACH_DEVICE(DctTest);

// The lengths take in both sides of the switch to the FFT, each of its radices, and primes.
TEST_P(DctTest, MatchesTheFormulasAtEveryKindOfLength) {
  for (const int64_t length : {1, 2, 3, 17, 64, 65, 96, 127, 128, 129, 131, 210, 256, 286, 534}) {
    std::vector<Case> cases;
    for (int type = length == 1 ? 2 : 1; type <= 4; ++type) {
      cases.push_back({37, length, 1, {type, 1, 0, type % 2 == 0}});
      cases.push_back({1, length, 37, {type, 1, 0, type % 2 != 0}});
    }
    Check(cases);
  }
}

TEST_P(DctTest, TruncatesExtendsAndLifters) {
  std::vector<Case> cases;
  for (int type = 1; type <= 4; ++type) {
    for (const int64_t length : {9, 130, 135}) {
      cases.push_back({3, length, 2, {type, 1, 5, true, 22}});
      cases.push_back({5, length, 1, {type, -2, 4 * length + 3, false, -3.5}});
    }
  }
  Check(cases);
}

TEST_P(DctTest, TakesBatchesOfUnequalShapes) {
  std::vector<Case> cases = {{3, 200, 150, {2, 1}},
                             {300, 140, 1, {3, 1}},
                             {2, 4096, 1, {2, 1, 40}},
                             {1, 8192, 5, {4, 1, 9}},
                             {3, 10000, 1, {2, 1, 9}}};
  for (int64_t i = 0; i < 55; ++i) {
    cases.push_back({100 + 3 * i, 60 + i % 10, 1, {2, 1, 64}});
    cases.push_back({1 + i % 3, 60 + i % 10, 1 + 3 * i, {2, 1, 64}});
  }
  Check(cases);
}

TEST_P(DctTest, TypeThreeUndoesTypeTwoOnALargeArray) {
  const std::vector<int64_t> shape = {2096, 2050};
  const std::vector<float> x = testing::RandomPixels(shape[0] * shape[1], 1);
  std::vector<float> cosines(x.size()), back(x.size());
  for (const int axis : {0, 1}) {
    ASSERT_TRUE(
        Dct(shape, x, cosines, {2, axis, 0, true}, {device()}, testing::SharedContext()).ok());
    ASSERT_TRUE(
        Dct(shape, cosines, back, {3, axis, 0, true}, {device()}, testing::SharedContext()).ok());
    EXPECT_LT(testing::LargestDifference(back, {x.begin(), x.end()}), 1e-5);
  }
}

TEST_P(DctTest, TakesEmptyArrays) {
  EXPECT_TRUE(Dct({0, 8}, Span<const float>(), {}, {}, {device()}, testing::SharedContext()).ok());
}

TEST(DctErrorTest, NamesTheCauseAndWritesNothing) {
  const std::vector<float> input(6, 1);
  std::vector<float> output(6, 7);
  const auto error = [&](const std::vector<int64_t>& shape, const DctOptions& options) {
    return Dct(shape, input, output, options).message();
  };
  EXPECT_THAT(error({6}, {5}), HasSubstr("type is 5"));
  EXPECT_THAT(error({6}, {2, 1}), HasSubstr("axis is 1, but the array has 1 axes"));
  EXPECT_THAT(error({}, {}), HasSubstr("has 0 axes"));
  EXPECT_THAT(error({6, 1}, {1}), HasSubstr("type 1 takes 2 to"));
  EXPECT_THAT(error({-1, 6}, {}), HasSubstr("-1 long"));
  EXPECT_THAT(error({int64_t{1} << 62, 6}, {}), HasSubstr("too large"));
  EXPECT_THAT(error({6}, {2, 0, 4}), HasSubstr("output has 6 values, but its shape has 4"));
  EXPECT_THAT(error({6}, {2, 0, 0, false, NAN}), HasSubstr("lifter"));
  const std::vector<DctSample<float>> batch = {{{6}, input, output, {}}, {{5}, input, output, {}}};
  EXPECT_THAT(Dct(batch).message(), HasSubstr("sample 1: the input has 6 values"));
  EXPECT_THAT(output, ::testing::Each(7));
  EXPECT_THAT(*DctShape({3, 40, 2}, {2, -2, 13}), ::testing::ElementsAre(3, 13, 2));
}

}  // namespace
}  // namespace piazzi::imaging
