#pragma once

#include <glog/logging.h>

#include <map>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

namespace ceres {

// Disjoint sets, numbered from 0 up with gaps allowed.
template <typename T>
class OrderedGroups {
 public:
  // Moves the element if it is in another group. False if the number is negative.
  bool AddElementToGroup(const T element, int group) {
    if (group < 0) return false;
    Remove(element);
    group_of_[element] = group;
    groups_[group].insert(element);
    return true;
  }

  bool Remove(const T element) {
    const int group = GroupId(element);
    if (group < 0) return false;
    group_of_.erase(element);
    groups_[group].erase(element);
    if (groups_[group].empty()) groups_.erase(group);
    return true;
  }
  // Returns how many were there.
  int Remove(const std::vector<T>& elements) {
    int count = 0;
    for (const T& element : elements) count += Remove(element) ? 1 : 0;
    return count;
  }
  void Clear() { *this = OrderedGroups(); }

  // The last group keeps its number, and the others follow it.
  void Reverse() {
    std::map<int, std::set<T>> old = std::exchange(groups_, {});
    int number = old.empty() ? 0 : old.rbegin()->first;
    for (auto group = old.rbegin(); group != old.rend(); ++group, ++number) {
      for (const T& element : group->second) group_of_[element] = number;
      groups_[number] = std::move(group->second);
    }
  }

  // -1 for an element of no group.
  int GroupId(const T element) const {
    const auto found = group_of_.find(element);
    return found == group_of_.end() ? -1 : found->second;
  }
  bool IsMember(const T element) const { return GroupId(element) >= 0; }
  int GroupSize(int group) const {
    const auto found = groups_.find(group);
    return found == groups_.end() ? 0 : static_cast<int>(found->second.size());
  }
  int NumElements() const { return static_cast<int>(group_of_.size()); }
  int NumGroups() const { return static_cast<int>(groups_.size()); }
  // The first group that has elements, or -1.
  int MinNonZeroGroup() const { return groups_.empty() ? -1 : groups_.begin()->first; }

  const std::map<int, std::set<T>>& group_to_elements() const { return groups_; }
  const std::unordered_map<T, int>& element_to_group() const { return group_of_; }

 private:
  std::map<int, std::set<T>> groups_;
  std::unordered_map<T, int> group_of_;
};

using ParameterBlockOrdering = OrderedGroups<double*>;

}  // namespace ceres
