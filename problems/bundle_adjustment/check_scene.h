#pragma once

#include "piazzi/base/internal/thread_pool.h"
#include "piazzi/problems/bundle_adjustment/bal_scene.h"

namespace piazzi::internal {

// That the arrays' lengths agree. It takes constant time.
Status CheckSizes(const BalScene& scene);

// That, too, every index is in range and every number finite.
Status CheckContents(const BalScene& scene, ThreadPool& threads);

}  // namespace piazzi::internal
