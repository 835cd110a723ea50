# The libraries that libpiazzi_imaging needs. None of them appears in a public header.

find_package(HDF5 REQUIRED COMPONENTS C)
find_package(TIFF REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(EXPAT REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(KissFft REQUIRED IMPORTED_TARGET kissfft-float)
find_package(tomlplusplus REQUIRED)
