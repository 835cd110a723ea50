# libpiazzi_imaging: tomography and the image formats. It is apart from the core so that a robot need
# not carry HDF5, TIFF and DICOM.

include(cmake/ImagingDependencies.cmake)

piazzi_add_layer(cpu_kernels/imaging LIBRARY piazzi_imaging FOR_EACH_ISA)
piazzi_add_layer(problems/image_files LIBRARY piazzi_imaging
                 LINK HDF5::HDF5 TIFF::TIFF PNG::PNG ZLIB::ZLIB EXPAT::EXPAT)
piazzi_add_layer(problems/imaging LIBRARY piazzi_imaging)
piazzi_add_layer(problems/tomography LIBRARY piazzi_imaging
                 LINK PkgConfig::KissFft tomlplusplus::tomlplusplus)
piazzi_add_layer(problems/deconvolution LIBRARY piazzi_imaging)
piazzi_add_library(piazzi_imaging)
target_link_libraries(piazzi_imaging PUBLIC piazzi)
add_library(Piazzi::imaging ALIAS piazzi_imaging)
add_subdirectory(problems/dicom_module)
if(PIAZZI_OPENCL)
  add_subdirectory(opencl_kernels)
endif()
