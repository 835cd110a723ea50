// A call leaves the caller's current GPU as it was. A context of the caller's own plays the part of
// another GPU, so one card is enough.
#include "base/cuda_driver.h"
#include "piazzi/problems/bundle_adjustment/generate.h"
#include "tests/support/environment.h"

namespace piazzi::internal {
namespace {

TEST(CurrentGpuTest, IsRestoredAfterSolvesAndErrorsAndDoesNotMisleadThem) {
  PIAZZI_SKIP_WITHOUT_GPU();
  void* own = nullptr;
  ASSERT_EQ((DriverFunction<void**, unsigned, int>("cuCtxCreate_v2")(&own, 0, 0)), 0);
  for (void* const current : {own, static_cast<void*>(nullptr)}) {
    MakeCudaContextCurrent(current);
    {
      Context context;
      ASSERT_TRUE(context.OpenGpu().ok());
      EXPECT_EQ(CurrentCudaContext(), current);
      Options options;
      options.device = Device::kGpu;
      BalScene scene = *GenerateScene({}), again = scene;
      const double cost = Solve(scene, options, context)->final_cost;
      EXPECT_EQ(CurrentCudaContext(), current);

      options.callback = [&](const Iteration&) {
        MakeCudaContextCurrent(own);
        return Action::kContinue;
      };
      EXPECT_EQ(Solve(again, options, context)->final_cost, cost);
      EXPECT_EQ(CurrentCudaContext(), current);

      scene.points[0] = NAN;
      EXPECT_FALSE(Solve(scene, options, context).ok());
      EXPECT_EQ(CurrentCudaContext(), current);
    }
    EXPECT_EQ(CurrentCudaContext(), current);
  }
  DriverFunction<void*>("cuCtxDestroy_v2")(own);
}

}  // namespace
}  // namespace piazzi::internal
