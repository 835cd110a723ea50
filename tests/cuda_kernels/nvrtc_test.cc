// The device headers stand alone, and traced functions compile into them. This needs no GPU.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <nvrtc.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "evaluation/traced/cuda_source.h"
#include "evaluation/traced/kernel_compiler.h"
#include "piazzi/base/status.h"
#include "tests/support/scratch_folder.h"

namespace piazzi::internal {
namespace {

constexpr char kFunctor[] = R"(
#include "piazzi/evaluation/internal/evaluation_kernels.cuh"
using namespace piazzi::internal;

struct Decay {
  static constexpr int kResiduals = 1, kData = 2;

  template <typename S, typename T>
  void operator()(const S* data, const T* curve, const T* offset, T* residual) const {
    residual[0] = curve[0] * exp(-curve[1] * data[0]) + offset[0] - data[1];
  }
};
)";

// Of two variables and a datum for each row. A row applies each of the operations in turn.
Tape Chains(int rows, const std::vector<Op>& operations, double scale = 0.3) {
  Tape tape{{{Op::kInput, {0}}, {Op::kInput, {1}}},
            {},
            std::make_shared<std::vector<double>>(3),
            2,
            2 + rows,
            {},
            {}};
  const auto add = [&](Op op, NodeId a, NodeId b = 0, NodeId c = 0) {
    tape.nodes.push_back({op, {a, b, c}});
    return static_cast<NodeId>(tape.nodes.size() - 1);
  };
  for (int row = 0; row < rows; ++row) {
    tape.constants.push_back(scale * (1 + row));
    const NodeId datum = add(Op::kInput, 2 + row);
    NodeId value = add(Op::kAdd, add(Op::kMultiply, add(Op::kConstant, row), 0), datum);
    for (const Op op : operations) {
      value =
          add(Op::kAdd, value, add(op, value, Arity(op) > 1 ? 1 : 0, Arity(op) > 2 ? datum : 0));
    }
    tape.values.push_back(value);
  }
  return tape;
}

class Nvrtc : public ::testing::Test {
 protected:
  void SetUp() override { setenv("PIAZZI_CACHE", cache_.Path().c_str(), 1); }

  CompiledKernel Compile(const std::string& source, const std::string& name) {
    CompiledKernel kernel = CompileKernel({source, name, 80}, [this] {
      ++compilations_;
      Dl_info library;
      dladdr(reinterpret_cast<void*>(&nvrtcVersion), &library);
      return dlopen(library.dli_fname, RTLD_LAZY);
    });
    EXPECT_THAT(kernel.cubin, ::testing::HasSubstr(kernel.symbol));
    return kernel;
  }

  testing::ScratchFolder cache_;
  int compilations_ = 0;
};

TEST_F(Nvrtc, CompilesAFunctorGivenAsSource) {
  Compile(kFunctor, "LinearizeKernel<Decay, Slots<2, 1>, 0, 1>");
}

TEST_F(Nvrtc, CompilesTracedResidualsAndFits) {
  const Tape tape = Chains(4, {Op::kSqrt, Op::kSin});
  Expressions function = ToExpressions(tape);
  Differentiate(function);
  const std::string source = ResidualSource(function, {1, 1}, tape.table).text;
  Compile(source, "CostKernel<Traced, SlotList>");
  Compile(source, "GradientKernel<Traced, SlotList, 1>");
  Compile(FitSource(tape).text, "FitKernel<Traced, true, true>");
}

TEST_F(Nvrtc, CompilesEveryOperation) {
  std::vector<Op> all;
  for (auto op = static_cast<int>(Op::kNegate); op <= static_cast<int>(Op::kSelect); ++op)
    all.push_back(static_cast<Op>(op));
  const Tape tape = Chains(1, all);
  Compile(MapSource(ToExpressions(tape), {2, 1}, {1}, tape.table).text, "MapKernel<Traced>");
}

TEST(CudaSource, DependsOnNeitherTheConstantsNorTheNumberOfRows) {
  const auto text = [](int rows, double scale) {
    return FitSource(Chains(rows, {Op::kExp}, scale)).text;
  };
  EXPECT_EQ(text(1, 0.3), text(1, 0.7));
  EXPECT_EQ(text(10, 0.3).size(), text(99, 0.7).size());
}

TEST_F(Nvrtc, ADamagedOrUnwritableCacheCostsOnlyTime) {
  const auto compile = [&] {
    return Compile("__global__ void Kernel(int* x) { *x = 1; }", "Kernel").cubin;
  };
  const std::string cubin = compile();
  EXPECT_EQ(compile(), cubin);
  EXPECT_EQ(compilations_, 1);

  const std::filesystem::path path = *std::filesystem::directory_iterator(cache_.Path("kernels"));
  const auto size = std::filesystem::file_size(path);
  std::fstream(path, std::ios::in | std::ios::out)
      .seekp(static_cast<int>(size / 2))
      .write("damage", 6);
  EXPECT_EQ(compile(), cubin);
  std::filesystem::resize_file(path, size / 2);
  EXPECT_EQ(compile(), cubin);
  EXPECT_EQ(compile(), cubin);
  EXPECT_EQ(compilations_, 3);

  setenv("PIAZZI_CACHE", path.c_str(), 1);  // No folder can be made in a file.
  EXPECT_EQ(compile(), cubin);
  EXPECT_THROW(Compile("nonsense", "Kernel"), Failure);
}

}  // namespace
}  // namespace piazzi::internal
