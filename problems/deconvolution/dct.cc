#include "piazzi/problems/deconvolution/dct.h"

#include <absl/strings/str_format.h>

#include <cmath>

#include "base/guard.h"
#include "problems/deconvolution/run_dct.h"
#include "problems/imaging/caller_arrays.h"

namespace piazzi::imaging {
namespace {

constexpr int64_t kLongest = 1 << 27;

int AxisOf(const std::vector<int64_t>& shape, const DctOptions& options) {
  return options.axis < 0 ? options.axis + static_cast<int>(shape.size()) : options.axis;
}

Status Check(const std::vector<int64_t>& shape, const DctOptions& options) {
  if (options.type < 1 || options.type > 4) {
    return InvalidInput(absl::StrFormat("the DCT's type is %d, but must be 1 to 4", options.type));
  }
  const int axis = AxisOf(shape, options);
  if (axis < 0 || axis >= static_cast<int>(shape.size())) {
    return InvalidInput(
        absl::StrFormat("the axis is %d, but the array has %d axes", options.axis, shape.size()));
  }
  const int64_t minimum = options.type == 1 ? 2 : 1;
  if (shape[axis] < minimum || shape[axis] > kLongest) {
    return InvalidInput(absl::StrFormat("the axis is %d long, but a DCT of type %d takes %d to %d",
                                        shape[axis], options.type, minimum, kLongest));
  }
  if (options.outputs < 0 || options.outputs > kLongest) {
    return InvalidInput(
        absl::StrFormat("outputs is %d, but must be 0 to %d", options.outputs, kLongest));
  }
  if (!std::isfinite(options.lifter)) return InvalidInput("the lifter is not finite");
  double count = 1;
  for (const int64_t size : shape) {
    if (size < 0) return InvalidInput(absl::StrFormat("an axis is %d long", size));
    count *= std::max(static_cast<double>(size), 1.0);
  }
  const double growth = static_cast<double>(options.outputs) / static_cast<double>(shape[axis]);
  return count * std::max(growth, 1.0) < 0x1p48 ? Status() : InvalidInput("the array is too large");
}

template <typename T>
internal::DctTask<T> MakeTask(const DctSample<T>& sample) {
  const auto& [shape, input, output, options] = sample;
  internal::ThrowIfError(Check(shape, options));
  const int axis = AxisOf(shape, options), length = static_cast<int>(shape[axis]);
  const int outputs = options.outputs > 0 ? static_cast<int>(options.outputs) : length;
  internal::DctTask<T> task{{options.type, length, outputs, options.normalize, options.lifter}};
  for (int i = 0; i < axis; ++i) task.outer *= shape[i];
  for (size_t i = axis + 1; i < shape.size(); ++i) task.inner *= shape[i];
  const int64_t lines = task.outer * task.inner;
  internal::CheckArrays(input, lines * length, output, lines * outputs);
  return task;
}

template <typename T>
Status Transform(const std::vector<DctSample<T>>& batch, const Location& location,
                 Context& context) {
  std::vector<internal::DctTask<T>> tasks;
  const Status status = internal::Guard([&] {
    for (const DctSample<T>& sample : batch) tasks.push_back(MakeTask(sample));
    return Status();
  });
  if (!status.ok()) {
    if (batch.size() == 1) return status;
    return {status.code(), absl::StrFormat("sample %d: %s", tasks.size(), status.message())};
  }
  return internal::Guard([&] {
    internal::Backend& backend = internal::ChooseBackend(context, location);
    const internal::MemoryScope memory(backend, context.options().memory_limit);
    const auto view = [&](auto array) {
      return internal::ViewOf(array, location.arrays_on_gpu, context);
    };
    std::vector<internal::Placed<const T>> inputs;
    std::vector<internal::Placed<T>> outputs;
    for (size_t i = 0; i < batch.size(); ++i) {
      tasks[i].source = inputs.emplace_back(view(batch[i].input), backend).data();
      outputs.push_back(internal::Placed<T>::ToWrite(view(batch[i].output), backend));
      tasks[i].target = outputs.back().data();
    }
    internal::RunDct(backend, tasks);
    for (const internal::Placed<T>& output : outputs) output.WriteBack();
    internal::AwaitResults(context, backend);
    return Status();
  });
}

}  // namespace

Result<std::vector<int64_t>> DctShape(const std::vector<int64_t>& shape,
                                      const DctOptions& options) {
  PIAZZI_RETURN_IF_ERROR(Check(shape, options));
  std::vector<int64_t> result = shape;
  if (options.outputs > 0) result[AxisOf(shape, options)] = options.outputs;
  return result;
}

Status Dct(const std::vector<DctSample<float>>& batch, const Location& location, Context context) {
  return Transform(batch, location, context);
}

Status Dct(const std::vector<DctSample<double>>& batch, const Location& location, Context context) {
  return Transform(batch, location, context);
}

}  // namespace piazzi::imaging
