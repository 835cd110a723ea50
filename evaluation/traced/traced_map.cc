#include "evaluation/traced/traced_map.h"

#include <algorithm>

#include "base/array.h"
#include "evaluation/traced/map_arrays.h"

namespace piazzi::internal {
namespace {

void RunOnHost(const Bytecode& code, const std::vector<int>& input_widths,
               const std::vector<int>& output_widths, int64_t rows_in, int64_t rows_out,
               const MapArrays& arrays, Range items) {
  std::vector<double> in(rows_in * kChunk), out(rows_out * kChunk);
  const double* const inputs[] = {in.data()};
  double* const outputs[] = {out.data()};
  for (int64_t first = items.begin; first < items.end; first += kChunk) {
    const auto count = static_cast<int>(std::min<int64_t>(kChunk, items.end - first));
    for (int lane = 0; lane < count; ++lane) {
      double* target = in.data() + lane;
      for (int array = 0; array < static_cast<int>(input_widths.size()); ++array) {
        const double* row = arrays.Row(array, first + lane, input_widths[array]);
        for (int k = 0; k < input_widths[array]; ++k, target += kChunk) *target = row[k];
      }
    }
    code.Run(count, inputs, outputs);
    for (int lane = 0; lane < count; ++lane) {
      const double* source = out.data() + lane;
      for (size_t array = 0; array < output_widths.size(); ++array) {
        double* row = arrays.outputs[array] + (first + lane) * output_widths[array];
        for (int k = 0; k < output_widths[array]; ++k, source += kChunk) row[k] = *source;
      }
    }
  }
}

}  // namespace

TracedMap::TracedMap(Expressions function, Table table, std::vector<int> input_widths,
                     std::vector<int> output_widths)
    : function_(std::move(function)),
      table_(std::move(table)),
      input_widths_(std::move(input_widths)),
      output_widths_(std::move(output_widths)) {
  if (std::max(input_widths_.size(), output_widths_.size()) > MapArrays::kMaxArrays) {
    throw Failure(InvalidInput("the function reads too many arrays"));
  }
}

bool TracedMap::Prepare(Backend& gpu) {
  try {
    if (!lacks_gpu_code_ && !(gpu_ && gpu_->device() == LoaderOf(gpu).device())) {
      gpu_.emplace(gpu, MapSource(function_, input_widths_, output_widths_, table_),
                   std::vector<std::string>{"MapKernel<Traced>"});
    }
  } catch (const Failure& failure) {
    if (failure.status().code() != StatusCode::kUnavailable) throw;
    lacks_gpu_code_ = true;
  }
  return !lacks_gpu_code_;
}

void TracedMap::Run(Backend& backend, Backend& host, int64_t count,
                    const std::vector<Input>& inputs,
                    const std::vector<ArrayView<double>>& outputs) {
  constexpr int64_t kGrain = 64 * kChunk;
  Backend& where = backend.is_gpu() && Prepare(backend) ? backend : host;
  MapArrays arrays{count};
  std::vector<Placed<const double>> rows;
  std::vector<Placed<const int32_t>> indices;
  std::vector<Placed<double>> results;
  for (size_t k = 0; k < inputs.size(); ++k) {
    arrays.inputs[k] = rows.emplace_back(inputs[k].rows, where).data();
    if (!inputs[k].indices.empty())
      arrays.indices[k] = indices.emplace_back(inputs[k].indices, where).data();
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    arrays.outputs[k] = results.emplace_back(Placed<double>::ToWrite(outputs[k], where)).data();
  }
  if (where.is_gpu() && gpu_) {
    const void* const arguments[] = {gpu_->functor().data(), &arrays};
    LoaderOf(where).Launch(gpu_->kernels()[0], count, arguments);
  } else {
    if (!host_) {
      std::vector<Bytecode::Result> values;
      for (const NodeId id : function_.values)
        values.push_back({id, 0, static_cast<int32_t>(values.size())});
      host_.emplace(function_.graph, function_.inputs, values, table_);
    }
    const Bytecode& code = *host_;
    host.threads().ForRanges(count, kGrain, [&](Range items) {
      RunOnHost(code, input_widths_, output_widths_, function_.inputs,
                static_cast<int64_t>(function_.values.size()), arrays, items);
    });
  }
  for (const Placed<double>& result : results) result.WriteBack();
}

Expressions MixedDerivatives(const Tape& tape, int32_t steps, const std::vector<int32_t>& wanted) {
  Expressions function = ToExpressions(tape);
  Graph& graph = function.graph;
  NodeIds direction(steps), inputs(steps, Graph::kZero), chosen;
  for (int32_t k = 0; k < steps; ++k) direction[k] = graph.Input(steps + k);
  const NodeIds gradient =
      Gradient(graph, Directional(graph, function.values, direction)[0], tape.inputs);
  for (const int32_t input : wanted) chosen.push_back(gradient[input]);
  function.inputs -= steps;
  function.variables = 0;
  for (int32_t k = 0; k < function.inputs; ++k) inputs.push_back(graph.Input(k));
  function.values = graph.Substitute(chosen, inputs);
  return function;
}

}  // namespace piazzi::internal
