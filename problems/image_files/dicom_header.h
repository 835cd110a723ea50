// The fields of a DICOM file before its pixels.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "problems/image_files/dicom_module.h"

namespace piazzi::internal::dicom {

struct Tag {
  // Binary numbers have 16 bits, or 32 as floats. kSample has a sign if the pixels have.
  enum Kind { kText, kUnsigned, kSigned, kSample, kFloat };

  uint32_t code;  // 0xGGGGEEEE.
  const char* name;
  Kind kind = kText;
};

// A frame's field is sought in its own functional groups, then in the shared ones, and then at the
// top level. The LUT is the Modality LUT, or the one that makes the values linear in the intensity.
class Header {
 public:
  explicit Header(const std::string& path);

  // Each is empty if the field is missing.
  std::string Text(const Tag& tag, int64_t frame = 0) const;
  std::vector<double> Numbers(const Tag& tag, int64_t frame = 0) const;
  std::optional<double> Number(const Tag& tag, int64_t frame = 0) const;
  int Integer(const Tag& tag, int otherwise = 0) const;

  // Whether frames have fields of their own.
  bool per_frame() const { return !stored_.frames.empty(); }
  uint64_t bytes() const { return stored_.bytes; }

 private:
  std::string Bytes(const Tag& tag, int64_t frame) const;

  std::string path_;
  StoredHeader stored_;
};

inline constexpr Tag kImageType{0x00080008, "ImageType"};
inline constexpr Tag kSopClassUid{0x00080016, "SOPClassUID"};
inline constexpr Tag kModality{0x00080060, "Modality"};
inline constexpr Tag kSliceThickness{0x00180050, "SliceThickness"};
inline constexpr Tag kSpacingBetweenSlices{0x00180088, "SpacingBetweenSlices"};
inline constexpr Tag kDistanceSourceToDetector{0x00181110, "DistanceSourceToDetector"};
inline constexpr Tag kDistanceSourceToPatient{0x00181111, "DistanceSourceToPatient"};
inline constexpr Tag kEstimatedRadiographicMagnificationFactor{
    0x00181114, "EstimatedRadiographicMagnificationFactor"};
inline constexpr Tag kTableVerticalIncrement{0x00181135, "TableVerticalIncrement"};
inline constexpr Tag kTableLateralIncrement{0x00181136, "TableLateralIncrement"};
inline constexpr Tag kTableLongitudinalIncrement{0x00181137, "TableLongitudinalIncrement"};
inline constexpr Tag kImagerPixelSpacing{0x00181164, "ImagerPixelSpacing"};
inline constexpr Tag kBodyPartThickness{0x001811a0, "BodyPartThickness"};
inline constexpr Tag kColumnAngulation{0x00181450, "ColumnAngulation"};
inline constexpr Tag kPositionerType{0x00181508, "PositionerType"};
inline constexpr Tag kPositionerPrimaryAngle{0x00181510, "PositionerPrimaryAngle"};
inline constexpr Tag kPositionerSecondaryAngle{0x00181511, "PositionerSecondaryAngle"};
inline constexpr Tag kPositionerPrimaryAngleIncrement{0x00181520,
                                                      "PositionerPrimaryAngleIncrement"};
inline constexpr Tag kPositionerSecondaryAngleIncrement{0x00181521,
                                                        "PositionerSecondaryAngleIncrement"};
inline constexpr Tag kDetectorPrimaryAngle{0x00181530, "DetectorPrimaryAngle"};
inline constexpr Tag kDetectorSecondaryAngle{0x00181531, "DetectorSecondaryAngle"};
inline constexpr Tag kFieldOfViewOrigin{0x00187030, "FieldOfViewOrigin"};
inline constexpr Tag kFieldOfViewRotation{0x00187032, "FieldOfViewRotation"};
inline constexpr Tag kFieldOfViewHorizontalFlip{0x00187034, "FieldOfViewHorizontalFlip"};
inline constexpr Tag kDistanceSourceToIsocenter{0x00189402, "DistanceSourceToIsocenter",
                                                Tag::kFloat};
inline constexpr Tag kPositionerPrimaryAngleDirection{0x00189559,
                                                      "PositionerPrimaryAngleDirection"};
inline constexpr Tag kSeriesInstanceUid{0x0020000e, "SeriesInstanceUID"};
inline constexpr Tag kInstanceNumber{0x00200013, "InstanceNumber"};
inline constexpr Tag kPatientOrientation{0x00200020, "PatientOrientation"};
inline constexpr Tag kImagePositionPatient{0x00200032, "ImagePositionPatient"};
inline constexpr Tag kImageOrientationPatient{0x00200037, "ImageOrientationPatient"};
inline constexpr Tag kImageLaterality{0x00200062, "ImageLaterality"};
inline constexpr Tag kSamplesPerPixel{0x00280002, "SamplesPerPixel", Tag::kUnsigned};
inline constexpr Tag kPhotometricInterpretation{0x00280004, "PhotometricInterpretation"};
inline constexpr Tag kNumberOfFrames{0x00280008, "NumberOfFrames"};
inline constexpr Tag kRows{0x00280010, "Rows", Tag::kUnsigned};
inline constexpr Tag kColumns{0x00280011, "Columns", Tag::kUnsigned};
inline constexpr Tag kPixelSpacing{0x00280030, "PixelSpacing"};
inline constexpr Tag kBitsAllocated{0x00280100, "BitsAllocated", Tag::kUnsigned};
inline constexpr Tag kBitsStored{0x00280101, "BitsStored", Tag::kUnsigned};
inline constexpr Tag kPixelRepresentation{0x00280103, "PixelRepresentation", Tag::kUnsigned};
inline constexpr Tag kPixelPaddingValue{0x00280120, "PixelPaddingValue", Tag::kSample};
inline constexpr Tag kPixelSpacingCalibrationType{0x00280a02, "PixelSpacingCalibrationType"};
inline constexpr Tag kPixelIntensityRelationship{0x00281040, "PixelIntensityRelationship"};
inline constexpr Tag kPixelIntensityRelationshipSign{0x00281041, "PixelIntensityRelationshipSign",
                                                     Tag::kSigned};
inline constexpr Tag kRescaleIntercept{0x00281052, "RescaleIntercept"};
inline constexpr Tag kRescaleSlope{0x00281053, "RescaleSlope"};
inline constexpr Tag kRescaleType{0x00281054, "RescaleType"};
inline constexpr Tag kLutDescriptor{0x00283002, "LUTDescriptor", Tag::kSample};
inline constexpr Tag kLutData{0x00283006, "LUTData", Tag::kUnsigned};
inline constexpr Tag kRtImagePlane{0x3002000c, "RTImagePlane"};
inline constexpr Tag kXRayImageReceptorTranslation{0x3002000d, "XRayImageReceptorTranslation"};
inline constexpr Tag kXRayImageReceptorAngle{0x3002000e, "XRayImageReceptorAngle"};
inline constexpr Tag kImagePlanePixelSpacing{0x30020011, "ImagePlanePixelSpacing"};
inline constexpr Tag kRtImagePosition{0x30020012, "RTImagePosition"};
inline constexpr Tag kRadiationMachineSad{0x30020022, "RadiationMachineSAD"};
inline constexpr Tag kRtImageSid{0x30020026, "RTImageSID"};
inline constexpr Tag kGantryAngle{0x300a011e, "GantryAngle"};

}  // namespace piazzi::internal::dicom
