#include "evaluation/program.h"

#include <absl/strings/str_format.h>
#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "evaluation/merged_batch.h"

namespace piazzi::internal {

std::string VariableGroup::Describe(int32_t variable) const {
  const int32_t member = members.empty() ? variable : members[variable];
  const auto name = names->find(member);
  return name != names->end() ? name->second
                              : absl::StrFormat("variable %d of set %d", member, set);
}

std::string ProgramBatch::Describe(int32_t position) const {
  if (merged != nullptr) return merged->Describe(position);
  const char* mangled = kernel->traits().type->name();
  const std::unique_ptr<char, void (*)(void*)> type(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return absl::StrFormat("residual %d of batch %d (%s)", ids != nullptr ? ids[position] : position,
                         set, type != nullptr ? type.get() : mangled);
}

bool Program::HasBounds() const {
  return std::any_of(groups.begin(), groups.end(),
                     [](const VariableGroup& group) { return !group.lower.empty(); });
}

int Program::Width(const ProgramBatch& batch) const {
  int width = 0;
  for (const ProgramSlot& slot : batch.slots) {
    width += groups[slot.group].free ? groups[slot.group].tangent : 0;
  }
  return width;
}

Status BadIndex(const ProgramBatch& batch, int slot, int32_t position, int32_t limit) {
  return InvalidInput(absl::StrFormat("%s has index %d in slot %d, whose array holds %d variables",
                                      batch.Describe(position),
                                      batch.slots[slot].IndexOnHost()[position], slot, limit));
}

}  // namespace piazzi::internal
