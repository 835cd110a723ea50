#include "compat/borrowed_context.h"

#include <algorithm>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "base/workers.h"

namespace ceres::internal {
namespace {

struct Shelf {
  std::vector<piazzi::Context> idle;
};

// Never destroyed, since the CUDA runtime may be gone by then.
Shelf& TheShelf() {
  static auto* const shelf = new Shelf;
  return *shelf;
}

int Processors() {
  static const int count = piazzi::internal::AvailableProcessors();
  return count;
}

piazzi::Context Take(int threads, bool many_solves) {
  piazzi::ContextOptions options;
  options.threads = threads > 1 ? std::min(threads, Processors()) : 1;
  options.many_solves = many_solves;
  const auto lock = piazzi::internal::ForkSafeMutex<Shelf>::Lock();
  Shelf& shelf = TheShelf();
  const auto found = std::find_if(shelf.idle.begin(), shelf.idle.end(), [&](const auto& context) {
    return context.options().threads == options.threads &&
           context.options().many_solves == many_solves;
  });
  if (found == shelf.idle.end()) return piazzi::Context(options);
  piazzi::Context context = std::move(*found);
  shelf.idle.erase(found);
  return context;
}

}  // namespace

BorrowedContext::BorrowedContext(int threads, bool many_solves)
    : context_(Take(threads, many_solves)) {}

BorrowedContext::~BorrowedContext() {
  const auto lock = piazzi::internal::ForkSafeMutex<Shelf>::Lock();
  Shelf& shelf = TheShelf();
  shelf.idle.push_back(std::move(context_));
}

}  // namespace ceres::internal
