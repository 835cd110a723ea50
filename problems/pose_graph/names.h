// The names of the choices for a pose graph.
#pragma once

#include "base/names.h"
#include "piazzi/problems/pose_graph/solve.h"

namespace piazzi::internal {

template <>
inline constexpr NameTable<Start> kNames<Start> = {
    {"auto", Start::kAuto},
    {"file", Start::kGiven},
    {"given", Start::kGiven},
    {"chordal", Start::kChordal},
};

}  // namespace piazzi::internal
