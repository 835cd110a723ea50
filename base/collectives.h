// Typed conveniences over Ranks.
#pragma once

#include <algorithm>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/ranks.h"
#include "piazzi/base/communicator.h"

namespace piazzi::internal {

// Ranks::Together, for a body that returns a Result.
template <typename Body>
auto Together(const Ranks& ranks, const Body& body) -> decltype(body()) {
  std::optional<decltype(body())> result;
  PIAZZI_RETURN_IF_ERROR(ranks.Together([&] { return result.emplace(body()).status(); }));
  return *std::move(result);
}

// Sends each rank its staging, and gives those that arrive, one after another by their senders.
template <typename T>
std::vector<T> AllToAll(const Ranks& ranks, std::vector<std::vector<T>> messages) {
  static_assert(std::is_trivially_copyable_v<T>);
  const int size = ranks.size();
  std::vector<int64_t> leaving(size), arriving(size);
  std::vector<Outgoing> outgoing;
  std::vector<Incoming> incoming;
  for (int peer = 0; peer < size; ++peer) {
    leaving[peer] = static_cast<int64_t>(messages[peer].size());
    outgoing.push_back({peer, &leaving[peer], sizeof(int64_t)});
    incoming.push_back({peer, &arriving[peer], sizeof(int64_t)});
  }
  ranks.communicator().Exchange(nullptr, outgoing, incoming);
  int64_t total = 0;
  for (const int64_t count : arriving) total += count;
  std::vector<T> result(total);
  T* next = result.data();
  for (int peer = 0; peer < size; next += arriving[peer++]) {
    outgoing[peer] = {peer, messages[peer].data(), leaving[peer] * int64_t{sizeof(T)}};
    incoming[peer] = {peer, next, arriving[peer] * int64_t{sizeof(T)}};
  }
  ranks.communicator().Exchange(nullptr, outgoing, incoming);
  return result;
}

// Every rank's items, one after another.
template <typename T>
std::vector<T> AllGather(const Ranks& ranks, Span<const T> own) {
  const std::vector<Range> parts = ranks.Stack(own.size());
  std::vector<T> all(parts.back().end);
  std::copy(own.begin(), own.end(), all.begin() + parts[ranks.rank()].begin);
  for (int root = 0; root < ranks.size(); ++root) {
    ranks.Broadcast(root, all.data() + parts[root].begin, parts[root].size() * int64_t{sizeof(T)});
  }
  return all;
}

inline Range Intersection(Range a, Range b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

}  // namespace piazzi::internal
