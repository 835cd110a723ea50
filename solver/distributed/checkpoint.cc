// The file is a Header, the shared values and the ranks' own values, in the machine's byte order.
#include "solver/distributed/checkpoint.h"

#include <absl/strings/str_cat.h>

#include <array>
#include <filesystem>
#include <optional>
#include <string_view>

#include "base/files/file.h"
#include "base/fingerprint.h"
#include "base/guard.h"
#include "base/stacked_bytes.h"

namespace piazzi::internal {
namespace {

using Magic = std::array<char, 8>;
constexpr Magic kMagic = {'P', 'I', 'A', 'Z', 'Z', 'I', 'C', 'K'};
constexpr int64_t kVersion = 2;
constexpr int kNumbers = 11;

struct Header {
  Magic magic = kMagic;
  int64_t version = kVersion;
  uint64_t fingerprint = 0, checksum = 0;
  int64_t shared_bytes = 0, own_bytes = 0;
  std::array<double, kNumbers> progress = {};

  // Version 1 lacks the last.
  int numbers() const { return version == 1 ? kNumbers - 1 : kNumbers; }
};

// Calls visit(field, number) for each field that the file keeps.
template <typename AnyProgress, typename AnyNumbers, typename Visit>
void ForFields(AnyProgress& progress, AnyNumbers& numbers, const Visit& visit) {
  auto& state = progress.state;
  int next = 0;
  const auto each = [&](auto&... fields) {
    static_assert(sizeof...(fields) == kNumbers);
    (visit(fields, numbers[next++]), ...);
  };
  each(state.iteration, state.cost, state.radius, state.shrink_factor, state.distance,
       state.rejections, state.inner_iterations, state.downhill_only, progress.initial_cost,
       progress.raised_precision, state.curvature_level);
}

template <typename T>
int64_t BytesOf(Span<T> values) {
  return values.size() * int64_t{sizeof(T)};
}

template <typename T>
uint64_t Checksum(const Ranks& ranks, const Header& header, Span<const T> shared,
                  Span<const T> own) {
  return Fingerprint()
      .AddArray(header.progress.data(), header.numbers())
      .AddArray(shared.data(), shared.size())
      .AddStacked(ranks, own.data(), own.size())
      .value();
}

[[noreturn]] void Refuse(const std::string& path, const std::string& cause) {
  throw Failure(InvalidInput(absl::StrCat(path, ": ", cause)));
}

void ReadExactly(InputFile& file, void* target, int64_t bytes) {
  if (file.Read(target, bytes) < bytes) Refuse(file.path(), "the checkpoint is cut short");
}

// The caller's name may end as a compressed file's does, and then it is one.
Header ReadHeader(InputFile& file) {
  Header header;
  Magic magic = {};
  file.Read(magic.data(), sizeof(magic));
  if (magic != kMagic) Refuse(file.path(), "this file is no checkpoint; choose another name");
  ReadExactly(file, reinterpret_cast<char*>(&header) + sizeof(magic),
              offsetof(Header, progress) - sizeof(magic));
  ReadExactly(file, header.progress.data(), header.numbers() * int64_t{sizeof(double)});
  return header;
}

}  // namespace

Status CheckCheckpointing(const Checkpointing& checkpoint) {
  if (checkpoint.resume && checkpoint.path.empty()) {
    return InvalidInput("resuming needs the name of a checkpoint");
  }
  if (!(checkpoint.interval_seconds >= 0)) {
    return InvalidInput("the interval between checkpoints must be at least 0");
  }
  return {};
}

Checkpoint::Checkpoint(const Ranks& ranks, const Checkpointing& options, uint64_t fingerprint)
    : ranks_(ranks), path_(options.path), fingerprint_(fingerprint) {
  std::error_code ignored;
  // An empty file, such as mktemp makes, holds nothing to resume or to lose.
  const bool exists = ranks.first() && std::filesystem::exists(path_, ignored) &&
                      !std::filesystem::is_empty(path_, ignored);
  if (exists) {
    InputFile file(path_);
    const Header header = ReadHeader(file);
    if (options.resume) saved_bytes_ = header.own_bytes;
    if (header.version == 1) first_version_shared_bytes_ = header.shared_bytes;
  }
  if (ranks.first()) CheckWritable(path_);
  resumes_ = ranks.Any(exists && options.resume);
  saved_bytes_ = ranks.Sum(saved_bytes_);
  ranks.Broadcast(0, &first_version_shared_bytes_, sizeof(int64_t));
}

template <typename T>
void Checkpoint::Write(const Progress& progress, Span<const T> shared, Span<const T> own) const {
  const StackedBytes stack(ranks_, BytesOf(own));
  Header header;
  header.fingerprint = fingerprint_;
  header.shared_bytes = BytesOf(shared);
  header.own_bytes = stack.size();
  ForFields(progress, header.progress, [](auto field, double& number) { number = field; });
  header.checksum = Checksum(ranks_, header, shared, own);
  const auto save = [&](StackedBytes::Copy fetch) {
    OutputFile file(path_);
    const auto write = [&](const void* data, int64_t bytes) {
      file.Write(std::string_view(static_cast<const char*>(data), bytes));
    };
    write(&header, sizeof(header));
    write(shared.data(), header.shared_bytes);
    stack.ForPieces([&](Range bytes, char* buffer) {
      fetch(bytes, buffer);
      write(buffer, bytes.size());
    });
    file.Commit();
    return Status();
  };
  stack.Serve(own.data(),
              [&](StackedBytes::Copy fetch) { written_ = Guard([&] { return save(fetch); }); });
}

void Checkpoint::Report(Summary& summary) const {
  if (!written_.ok())
    summary.warnings.push_back("the checkpoint is not up to date: " + written_.message());
}

template <typename T>
bool Checkpoint::ReadAny(Progress& progress, Span<T> shared, Span<T> own) const {
  const StackedBytes stack(ranks_, BytesOf(own));
  Header header;
  std::optional<InputFile> file;
  if (ranks_.first()) header = ReadHeader(file.emplace(path_));
  ranks_.Broadcast(0, &header, sizeof(header));
  if (header.version < 1 || header.version > kVersion) {
    Refuse(path_, absl::StrCat("the checkpoint has version ", header.version,
                               ", and this program reads versions up to ", kVersion));
  }
  if (header.shared_bytes != BytesOf(shared) || header.own_bytes != stack.size()) {
    RefuseProblem();
  }
  stack.Fill(own.data(), [&](StackedBytes::Copy put) {
    ReadExactly(*file, shared.data(), header.shared_bytes);
    stack.ForPieces([&](Range bytes, char* buffer) {
      ReadExactly(*file, buffer, bytes.size());
      put(bytes, buffer);
    });
  });
  ranks_.Broadcast(0, shared.data(), header.shared_bytes);
  if (header.checksum != Checksum<T>(ranks_, header, shared, own)) {
    Refuse(path_, "the checkpoint is damaged");
  }
  ForFields(progress, header.progress, [&](auto& field, double number) {
    using Field = std::remove_reference_t<decltype(field)>;
    if (std::is_integral_v<Field> && !(number >= 0 && number <= INT32_MAX)) {
      Refuse(path_, "the checkpoint is damaged");
    }
    field = static_cast<Field>(number);
  });
  return header.fingerprint == fingerprint_;
}

void Checkpoint::RefuseProblem() const {
  Refuse(path_,
         "the checkpoint belongs to another problem: the data, the start or the cost differ");
}

template void Checkpoint::Write(const Progress&, Span<const float>, Span<const float>) const;
template void Checkpoint::Write(const Progress&, Span<const double>, Span<const double>) const;
template bool Checkpoint::ReadAny(Progress&, Span<float>, Span<float>) const;
template bool Checkpoint::ReadAny(Progress&, Span<double>, Span<double>) const;

}  // namespace piazzi::internal
