// The names of the choices for a scene.
#pragma once

#include "base/names.h"
#include "piazzi/problems/bundle_adjustment/colmap_model.h"
#include "piazzi/problems/bundle_adjustment/generate.h"

namespace piazzi::internal {

template <>
inline constexpr NameTable<SceneKind> kNames<SceneKind> = {
    {"photos", SceneKind::kPhotos},
    {"street", SceneKind::kStreet},
};

template <>
inline constexpr NameTable<ColmapFormat> kNames<ColmapFormat> = {
    {"text", ColmapFormat::kText},
    {"binary", ColmapFormat::kBinary},
};

template <>
inline constexpr NameTable<PriorCoordinates> kNames<PriorCoordinates> = {
    {"auto", PriorCoordinates::kAuto},
    {"cartesian", PriorCoordinates::kCartesian},
    {"lat_lon", PriorCoordinates::kLatitudeLongitude},
    {"lon_lat", PriorCoordinates::kLongitudeLatitude},
};

}  // namespace piazzi::internal
