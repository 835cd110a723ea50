#include <gdcmImageReader.h>
#include <gdcmSequenceOfItems.h>
#include <gdcmTrace.h>

#include <filesystem>

#include "problems/image_files/dicom_module.h"

namespace piazzi::internal::dicom {
namespace {

constexpr uint32_t kSharedGroups = 0x52009229, kPerFrameGroups = 0x52009230;
constexpr uint32_t kModalityLut = 0x00283000, kIntensityLuts = 0x00289422,
                   kLutFunction = 0x00289474;
// The positions of the positioner and of the detector, the field of view, the X-ray geometry, the
// plane's position and orientation, the pixels' measures, rescaling and properties.
constexpr uint32_t kMacros[] = {0x00189405, 0x00189541, 0x00189432, 0x00189476, 0x00209113,
                                0x00209116, 0x00289110, 0x00289145, 0x00289443, kModalityLut};

std::vector<gdcm::DataSet> ItemsOf(const gdcm::DataSet& set, uint32_t sequence) {
  std::vector<gdcm::DataSet> sets;
  const gdcm::DataElement& element = set.GetDataElement(gdcm::Tag(sequence));
  const gdcm::VR kind = element.GetVR();
  if (element.IsEmpty() ||
      (kind != gdcm::VR::SQ && kind != gdcm::VR::UN && kind != gdcm::VR::INVALID))
    return sets;
  const gdcm::SmartPointer<gdcm::SequenceOfItems> items = element.GetValueAsSQ();
  for (size_t k = 1; items != nullptr && k <= items->GetNumberOfItems(); ++k) {
    sets.push_back(items->GetItem(k).GetNestedDataSet());
  }
  return sets;
}

void Gather(const gdcm::DataSet& set, Fields& fields) {
  for (const gdcm::DataElement& element : set.GetDES()) {
    const gdcm::ByteValue* value = element.GetByteValue();
    if (value == nullptr || value->GetLength() == 0 || element.GetTag().IsPrivate()) continue;
    fields[element.GetTag().GetElementTag()].assign(value->GetPointer(), value->GetLength());
  }
}

void GatherWithMacros(const gdcm::DataSet& set, Fields& fields) {
  Gather(set, fields);
  for (const uint32_t macro : kMacros) {
    for (const gdcm::DataSet& item : ItemsOf(set, macro)) Gather(item, fields);
  }
  for (const gdcm::DataSet& item : ItemsOf(set, kIntensityLuts)) {
    Fields lut;
    Gather(item, lut);
    if (lut[kLutFunction].rfind("TO_LINEAR", 0) == 0) Gather(item, fields);
  }
}

bool ReadHeader(const std::string& path, StoredHeader& header) {
  gdcm::Trace::WarningOff();
  gdcm::Trace::ErrorOff();
  const gdcm::Tag pixels(0x7fe00010);
  gdcm::Reader reader;
  reader.SetFileName(path.c_str());
  if (!reader.ReadUpToTag(pixels, {pixels})) return false;
  header.bytes = reader.GetStreamCurrentPosition();
  const gdcm::DataSet& top = reader.GetFile().GetDataSet();
  GatherWithMacros(top, header.shared);
  for (const gdcm::DataSet& set : ItemsOf(top, kSharedGroups)) GatherWithMacros(set, header.shared);
  for (const gdcm::DataSet& set : ItemsOf(top, kPerFrameGroups))
    GatherWithMacros(set, header.frames.emplace_back());
  return true;
}

std::vector<char> ReadPixels(const std::string& path, uint64_t header_bytes, uint64_t size) {
  gdcm::ImageReader reader;
  reader.SetFileName(path.c_str());
  if (!reader.Read() || reader.GetImage().GetBufferLength() != size) return {};
  // The library fills a plain image that is cut short with zeros.
  const gdcm::TransferSyntax& syntax = reader.GetImage().GetTransferSyntax();
  const bool plain = !syntax.IsEncapsulated() && !syntax.IsEncoded();
  if (plain && std::filesystem::file_size(path) < header_bytes + size) return {};
  std::vector<char> bytes(size);
  if (!reader.GetImage().GetBuffer(bytes.data())) return {};
  return bytes;
}

}  // namespace

extern "C" __attribute__((visibility("default")))
const Module piazzi_dicom_module{ReadHeader, ReadPixels};

}  // namespace piazzi::internal::dicom
