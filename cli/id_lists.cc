#include "cli/id_lists.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

#include "base/files/text.h"

namespace piazzi::cli {
namespace {

std::vector<std::string> Items(const IdList& list) {
  if (list.path().empty()) return absl::StrSplit(list.text, ',', absl::SkipWhitespace());
  std::vector<std::string> items;
  for (internal::TextScanner text(list.path()); text.NextLine();) items.emplace_back(text.Rest());
  return items;
}

template <typename Record, typename Id = decltype(Record::id)>
std::vector<Id> Resolve(const IdList& list, const std::vector<Record>& records,
                        const std::map<std::string, Id>& names = {}) {
  if (list.text.empty()) return {};
  std::vector<Id> known(records.size()), ids;
  std::transform(records.begin(), records.end(), known.begin(),
                 [](const Record& record) { return record.id; });
  std::sort(known.begin(), known.end());
  for (std::string& item : Items(list)) {
    absl::StripAsciiWhitespace(&item);
    const size_t before = ids.size(), dash = item.find('-');
    Id first = 0, last = 0;
    if (const auto named = names.find(item); named != names.end()) {
      ids.push_back(named->second);
    } else if (absl::SimpleAtoi(item.substr(0, dash), &first) &&
               absl::SimpleAtoi(item.substr(dash == std::string::npos ? 0 : dash + 1), &last) &&
               first <= last) {
      ids.insert(ids.end(), std::lower_bound(known.begin(), known.end(), first),
                 std::upper_bound(known.begin(), known.end(), last));
    }
    if (ids.size() > before) continue;
    throw Failure(InvalidInput(
        absl::StrCat(list.flag, ": ", internal::QuotedName(item), " is not in the model")));
  }
  if (ids.empty()) throw Failure(InvalidInput(absl::StrCat(list.flag, ": the list is empty")));
  return ids;
}

}  // namespace

std::vector<uint32_t> IdList::Images(const ColmapModel& model) const {
  std::map<std::string, uint32_t> names;
  for (size_t i = 0; i < model.images.size() && !text.empty(); ++i) {
    names.emplace(model.images[i].name, model.images[i].id);
  }
  return Resolve(*this, model.images, names);
}

std::vector<uint32_t> IdList::Cameras(const ColmapModel& model) const {
  return Resolve(*this, model.cameras);
}

std::vector<uint64_t> IdList::Points(const ColmapModel& model) const {
  return Resolve(*this, model.points);
}

}  // namespace piazzi::cli
