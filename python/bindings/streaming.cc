// A source is a file's name, or the dictionary that _streaming.py makes of arrays.
#include "piazzi/problems/tomography/streaming.h"

#include "python/bindings/module.h"
#include "python/bindings/running.h"
#include "python/bindings/tomography.h"

namespace piazzi::python {
namespace {

using tomography::ScanStream;

// Lets the library's threads call Python. The first exception ends the work, and is raised after
// it.
class Callbacks {
 public:
  Status Call(internal::FunctionRef<void()> call) {
    const WithGil held;
    try {
      call();
      return {};
    } catch (...) {
      if (!error_) error_ = std::current_exception();
      return InvalidInput("an array could not be read or written");
    }
  }

  void Run(internal::FunctionRef<void()> work) {
    try {
      work();
    } catch (const Failure&) {
      if (error_) std::rethrow_exception(error_);
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      throw;
    }
  }

 private:
  std::exception_ptr error_;
};

// `stack` is None, or a count, a saturation and a function of two ranges. The caller keeps it
// alive.
tomography::ImageStack ToStack(nb::handle stack, int columns, Callbacks& callbacks) {
  if (stack.is_none()) return {};
  const auto read = [stack, columns, &callbacks](std::array<int, 2> images, std::array<int, 2> rows,
                                                 float* target) {
    return callbacks.Call([&] {
      const Borrowed<const float> block(stack[2](images[0], images[1], rows[0], rows[1]));
      if (block.span().size() != int64_t{images[1] - images[0]} * (rows[1] - rows[0]) * columns) {
        throw nb::value_error("a slice of an array does not have the shape that was asked for");
      }
      std::copy(block.span().begin(), block.span().end(), target);
    });
  };
  return {nb::cast<int>(stack[0]), read, nb::cast<double>(stack[1])};
}

// Gives a function that opens it, without the GIL.
std::function<ScanStream(Context&)> Opener(nb::handle source, Keywords& keywords,
                                           Callbacks& callbacks) {
  const tomography::ReadScanOptions options = ReadScanOptionsOf(keywords);
  if (!nb::isinstance<nb::dict>(source)) {
    return [options, name = ToBytes(source)](Context& context) {
      return *ScanStream::Open(name, options, context);
    };
  }
  Keywords fields(source);
  tomography::RawScan scan{ToGeometry(nb::cast<nb::dict>(source["geometry"])), {}};
  for (const auto& [name, stack] : {std::pair("projections", &scan.projections),
                                    {"flats", &scan.flats},
                                    {"darks", &scan.darks},
                                    {"weights", &scan.weights}}) {
    *stack = ToStack(fields.Get(name), scan.geometry.columns, callbacks);
  }
  fields.Read("intensities", scan.intensities);
  fields.Read("white_level", scan.white_level);
  fields.Read("outliers", scan.outliers);
  fields.Read("paganin", scan.paganin);
  scan.beam_hardening = Borrowed<const double>(fields.Get("beam_hardening")).ToVector();
  return [options, scan](Context& context) { return *ScanStream::Open(scan, options, context); };
}

nb::dict ReadScan(nb::handle source, nb::dict given) {
  Keywords keywords(given);
  Callbacks callbacks;
  const auto open = Opener(source, keywords, callbacks);
  Lease lease(keywords);
  keywords.Finish();
  tomography::Scan scan;
  callbacks.Run([&] { WithoutGil([&] { scan = *open(lease.context()).Read(); }); });
  return ScanFields(std::move(scan));
}

// Returns the slices and their geometry.
nb::tuple TryCentres(nb::handle source, nb::handle columns, nb::dict given) {
  Keywords keywords(given);
  Callbacks callbacks;
  const auto open = Opener(source, keywords, callbacks);
  const tomography::ReconstructOptions options = ReadReconstructOptions(keywords);
  Lease lease(keywords);
  keywords.Finish();
  const Borrowed<const double> trials(columns);
  std::vector<float> slices;
  tomography::Geometry geometry;
  callbacks.Run([&] {
    WithoutGil([&] {
      const ScanStream stream = open(lease.context());
      geometry = stream.header().geometry;
      slices = *tomography::TryCentres(stream, trials, options);
    });
  });
  return nb::make_tuple(ToNumpy(std::move(slices)), FieldsOf(geometry));
}

// `target` is a file's name, or a function that takes the volume's shape and gives one that takes a
// first slice and values. Returns the geometry, the summary and any range.
nb::tuple ReconstructInto(nb::handle target, nb::handle source, nb::dict given,
                          nb::handle watcher) {
  Keywords keywords(given);
  Callbacks callbacks;
  const auto open = Opener(source, keywords, callbacks);
  tomography::ReconstructOptions options = ReadReconstructOptions(keywords);
  tomography::VolumeFormat format;
  keywords.Read("dtype", format.type);
  const std::vector<double> range = Borrowed<const double>(keywords.Get("value_range")).ToVector();
  if (range.size() == 2) format.range = {range[0], range[1]};
  Lease lease(keywords);
  keywords.Finish();
  const bool to_file = PyCallable_Check(target.ptr()) == 0;
  const std::string path = to_file ? ToBytes(target) : "";
  Monitor monitor(watcher);
  monitor.Attach(options);
  nb::object write;
  tomography::StreamedReconstruction result;
  const auto solve = [&] {
    const ScanStream stream = open(lease.context());
    const auto& size = stream.header().geometry.grid.size;
    if (!to_file)
      internal::ThrowIfError(
          callbacks.Call([&] { write = target(nb::make_tuple(size[2], size[1], size[0])); }));
    const auto take = [&](int first, Span<const float> values) {
      std::vector<float> copy(values.begin(), values.end());
      return callbacks.Call([&] { write(first, ToNumpy(std::move(copy))); });
    };
    result = to_file ? *ReconstructToFile(stream, path, options, format)
                     : *Reconstruct(stream, take, options);
    const std::vector<std::string>& warnings = stream.header().warnings;
    result.summary.warnings.insert(result.summary.warnings.begin(), warnings.begin(),
                                   warnings.end());
  };
  callbacks.Run([&] { monitor.Run(solve); });
  const nb::object ends = result.range
                              ? nb::object(nb::make_tuple((*result.range)[0], (*result.range)[1]))
                              : nb::none();
  return nb::make_tuple(FieldsOf(result.geometry), ToPython(result.summary), ends);
}

}  // namespace

void BindStreaming(nb::module_& module) {
  module.def("read_scan", ReadScan);
  module.def("try_centres", TryCentres);
  module.def("reconstruct_into", ReconstructInto);
}

}  // namespace piazzi::python
