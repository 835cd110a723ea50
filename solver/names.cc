#include "solver/names.h"

namespace piazzi {

const char* Name(Device device) { return internal::NameOf(device); }
const char* Name(Evaluation evaluation) { return internal::NameOf(evaluation); }
const char* Name(Precision precision) { return internal::NameOf(precision); }
const char* Name(LinearSolver solver) { return internal::NameOf(solver); }
const char* Name(Termination termination) { return internal::NameOf(termination); }

}  // namespace piazzi
