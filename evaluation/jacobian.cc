#include "evaluation/jacobian.h"

#include <algorithm>
#include <utility>

#include "kernels/vector/index_kernels.h"
#include "piazzi/math/internal/small_cholesky.h"

namespace piazzi::internal {
namespace {

// The weight of a tile, given the whole's and the bytes of its cells. A CPU's tile fits the
// first-level cache, and several of a GPU's fit the shared memory of a multiprocessor.
int TileWeight(bool gpu, int64_t weight, int64_t bytes, int eliminated_width) {
  if (!gpu) return 256;
  constexpr int64_t kTileBytes = 7 << 10, kBusyBlocks = 1024, kMin = 16;
  const int64_t point_bytes = int64_t{8} * (eliminated_width + TriangleSize(eliminated_width));
  const int64_t each = std::max(bytes / (weight + 1), point_bytes / kPointWeight);
  return static_cast<int>(std::max(kMin, std::min(weight / kBusyBlocks, kTileBytes / each)));
}

// The entries of a ColumnIndex that one warp takes.
int ColumnChunkSize(int64_t entries) {
  constexpr int64_t kBusyWarps = 2048;
  return static_cast<int>(std::clamp<int64_t>(RoundUp(entries / kBusyWarps, 32), 32, 96));
}

int32_t ReadOne(Backend& backend, const int32_t* source) {
  int32_t value = 0;
  backend.Download(&value, source, sizeof(value));
  return value;
}

}  // namespace

Jacobian::Jacobian(Backend& backend, const Program& program,
                   const std::vector<OrderedBatch>& batches, const JacobianLayout& layout)
    : backend_(backend),
      program_(program),
      layout_(layout),
      joined_(program, layout.form != JacobianForm::kCrs) {
  if (program.eliminated_group < 0 && layout.form == JacobianForm::kEliminated) {
    layout_.form = JacobianForm::kBlocks;
  }
  if (layout_.form != JacobianForm::kEliminated) layout_.pages = 1;
  PlaceSlots();
  const JacobianView whole = CutTiles(batches);
  pages_.reserve(layout_.pages);
  for (int page = 0; page < layout_.pages; ++page) AddPage(whole, page, batches);
  if (layout_.form == JacobianForm::kCrs && backend.is_gpu()) BuildPanels();
  AllocateValues();
}

// Reduced slots go in the order of their groups, which makes the columns of a CRS row ascend.
void Jacobian::PlaceSlots() {
  const int eliminated = layout_.form == JacobianForm::kEliminated ? program_.eliminated_group : -1;
  int64_t first_value = 0, first_column = 0;
  int32_t first_block = 0;
  group_places_.reserve(program_.groups.size());
  for (int index = 0; index < static_cast<int>(program_.groups.size()); ++index) {
    const VariableGroup& group = program_.groups[index];
    if (!group.free || index == eliminated) break;
    const auto [leader, offset, width] = joined_.groups[index];
    group_places_.push_back(leader == index
                                ? GroupPlace{static_cast<int>(diagonal_runs_.size()), first_block}
                                : group_places_[leader]);
    if (leader != index) continue;
    diagonal_runs_.push_back({width, group.count, first_column, first_value});
    first_block += group.count;
    first_column += int64_t{group.count} * width;
    first_value += int64_t{group.count} * width * width;
  }
  places_.reserve(program_.batches.size());
  for (const ProgramBatch& batch : program_.batches) {
    const auto leading = [&, index = static_cast<int>(places_.size())](int slot) {
      return joined_.LeadingSlot(index, slot);
    };
    const auto key = [&](int slot) { return std::pair(batch.slots[slot].group, slot); };
    const auto count = static_cast<int>(batch.slots.size());
    std::vector<int>& places = places_.emplace_back(count);
    for (int slot = 0; slot < count; ++slot) {
      const int group = batch.slots[slot].group;
      for (int other = 0; other < count; ++other) {
        places[slot] += leading(other) == other && key(other) < key(leading(slot)) ? 1 : 0;
      }
      if (!program_.groups[group].free) places[slot] = kNoCells;
      if (group == eliminated) places[slot] = kEliminatedCells;
    }
  }
}

std::vector<uint8_t> Jacobian::FreeBlocks() const {
  std::vector<uint8_t> free;
  for (size_t index = 0; index < group_places_.size(); ++index) {
    const VariableGroup& group = program_.groups[index];
    const int32_t first = group_places_[index].first_block;
    free.resize(std::max<size_t>(free.size(), first + group.count));
    for (int32_t k = 0; k < group.count; ++k) free[first + k] |= group.IsConstant(k) ? 0 : 1;
  }
  return free;
}

// Gives what all pages have in common.
JacobianView Jacobian::CutTiles(const std::vector<OrderedBatch>& batches) {
  JacobianView whole;
  whole.reduced_columns = program_.column_count;
  whole.points = {0, program_.eliminated_count()};
  if (layout_.form != JacobianForm::kEliminated) return whole;
  whole.reduced_columns = program_.reduced_columns();
  whole.eliminated_width = program_.eliminated_width();

  std::vector<const int32_t*> starts;
  int64_t weight = kPointWeight * whole.points.size(), entries = 0;
  for (size_t batch = 0; batch < batches.size(); ++batch) {
    if (batches[batch].track_start.empty()) continue;
    starts.push_back(batches[batch].track_start.data());
    const ProgramBatch& source = program_.batches[batch];
    weight += source.count;
    entries += int64_t{source.count} * source.rows() * program_.Width(source);
  }
  track_starts_ = Array<const int32_t*>(backend_, starts);
  const int tile_weight =
      TileWeight(backend_.is_gpu(), weight, entries * value_bytes(), whole.eliminated_width);
  whole.tile_count = static_cast<int32_t>(DivideUp(weight, tile_weight));
  whole.max_tile_points = tile_weight / kPointWeight + 1;
  tile_start_ = Array<int32_t>(backend_, int64_t{whole.tile_count} + 1);
  backend_.kernels<IndexKernels>().CutTiles({track_starts_.data(), track_starts_.size()},
                                            program_.eliminated_count(), tile_weight,
                                            whole.tile_count, tile_start_.data());
  for (int32_t tile = 0; !backend_.is_gpu() && tile < whole.tile_count; ++tile) {
    int64_t residuals = 0;
    for (const int32_t* start : starts) {
      residuals += start[tile_start_[tile + 1]] - start[tile_start_[tile]];
    }
    whole.max_tile_residuals = std::max(whole.max_tile_residuals, residuals);
  }
  return whole;
}

void Jacobian::AddPage(const JacobianView& whole, int index,
                       const std::vector<OrderedBatch>& batches) {
  Page& page = pages_.emplace_back();
  JacobianView& view = page.view = whole;
  const Range tiles = Range{0, whole.tile_count}.Part(index, layout_.pages);
  view.tile_start = tile_start_.data() + tiles.begin;
  view.tile_count = static_cast<int32_t>(tiles.size());
  const auto look_up = [&](const int32_t* starts, Range range) {
    return Range{ReadOne(backend_, starts + range.begin), ReadOne(backend_, starts + range.end)};
  };
  if (layout_.pages > 1) view.points = look_up(tile_start_.data(), tiles);

  page.batches.reserve(batches.size());
  for (int batch = 0; batch < static_cast<int>(batches.size()); ++batch) {
    const Array<int32_t>& starts = batches[batch].track_start;
    AddBatch(page, batch, batches[batch],
             layout_.pages > 1 && !starts.empty()
                 ? look_up(starts.data(), view.points)
                 : Range{0, program_.batches[batch].count}.Part(index, layout_.pages));
  }
  view.batches = page.batches;
  view.slots = page.slots;
  if (!backend_.is_gpu()) return;
  page.backend_batches = Array<BatchView>(backend_, view.batches);
  page.backend_slots = Array<CellView>(backend_, view.slots);
  view.backend_batches = page.backend_batches.data();
  view.backend_slots = page.backend_slots.data();
}

void Jacobian::AddBatch(Page& page, int index, const OrderedBatch& ordered, Range residuals) {
  const ProgramBatch& source = program_.batches[index];
  const std::vector<int>& places = places_[index];
  BatchView& batch = page.batches.emplace_back();
  batch.rows = source.rows();
  batch.count = static_cast<int32_t>(residuals.size());
  batch.first_residual = static_cast<int32_t>(residuals.begin);
  batch.first_row = page.view.row_count;
  batch.first_slot = static_cast<int>(page.slots.size());
  batch.slot_count = std::max(0, 1 + *std::max_element(places.begin(), places.end()));
  page.slots.resize(page.slots.size() + batch.slot_count);
  page.view.row_count += residuals.size() * batch.rows;

  for (size_t slot = 0; slot < places.size(); ++slot) {
    if (places[slot] == kNoCells || Offset(index, static_cast<int>(slot)) > 0) continue;
    const bool reduced = places[slot] >= 0;
    const VariableGroup& group = program_.groups[source.slots[slot].group];
    CellView& cells = reduced ? page.slots[batch.first_slot + places[slot]] : batch.eliminated;
    cells.width = joined_.groups[source.slots[slot].group].width;
    cells.index = ordered.index[slot] + residuals.begin;
    cells.first_column = group.first_column;
    if (!reduced) {
      batch.track_start = ordered.track_start.data();
      continue;
    }
    batch.reduced_width += cells.width;
    const auto [run, first_block] = group_places_[source.slots[slot].group];
    cells.first_block = first_block;
    cells.first_column = diagonal_runs_[run].first_row;
    cells.first_diagonal = diagonal_runs_[run].first_value;
    if (backend_.is_gpu()) cells.column_index = IndexColumns(cells.index, batch.count, group.count);
  }

  constexpr int64_t kAlignment = 8;  // Values: a sector of a GPU's memory.
  const bool crs = layout_.form == JacobianForm::kCrs;
  int64_t& next = page.view.value_count;
  int64_t before = 0;
  const auto place = [&](CellView& cells) {
    cells.row_stride = crs ? program_.Width(source) : cells.width;
    cells.cell_stride = batch.rows * cells.row_stride;
    cells.first_value = next + before;
    before += crs ? cells.width : RoundUp(residuals.size() * cells.cell_stride, kAlignment);
  };
  for (int slot = 0; slot < batch.slot_count; ++slot) place(page.slots[batch.first_slot + slot]);
  if (batch.eliminated.width > 0) place(batch.eliminated);
  next += crs ? RoundUp(residuals.size() * batch.rows * before, kAlignment) : before;
}

ColumnIndex Jacobian::IndexColumns(const int32_t* index, int32_t count, int32_t variables) {
  auto& kernels = backend_.kernels<IndexKernels>();
  ColumnIndex columns{count, variables, ColumnChunkSize(count)};
  int32_t* order = index_storage_.emplace_back(backend_, count + columns.table_size() + 1).data();
  int32_t* start = order + count;
  int32_t* first_variable = start + variables + 1;
  Array<int32_t> sorted(backend_, count);
  kernels.Sort(count, index, variables, sorted.data(), order);
  kernels.FindStarts(count, sorted.data(), variables, start);
  kernels.Sample(static_cast<int32_t>(columns.chunks()), columns.chunk_size, sorted.data(),
                 first_variable);
  columns.order = order;
  columns.start = start;
  columns.first_variable = first_variable;

  constexpr int32_t kMaxCached = 1 << 20;
  if (count <= kMaxCached) return columns;
  const auto chunks = static_cast<int32_t>(columns.chunks());
  int32_t* schedule = index_storage_.emplace_back(backend_, chunks).data();
  kernels.Sample(chunks, columns.chunk_size, order, sorted.data());
  kernels.Sort(chunks, sorted.data(), count, sorted.data() + chunks, schedule);
  columns.schedule = schedule;
  return columns;
}

void Jacobian::BuildPanels() {
  const JacobianView& view = page(0);
  for (int index = 0; index < view.batches.size(); ++index) {
    const BatchView& batch = view.batches[index];
    if (batch.slot_count == 0) continue;
    const CellView& cells = view.slots[batch.first_slot];
    // A multiple of four residuals keeps each panel's values and rows aligned.
    const int64_t most = std::max<int64_t>(4, layout_.max_panel_entries / cells.cell_stride & ~3);
    for (int64_t first = 0; first < batch.count; first += most) {
      CrsPanel& panel = panels_.emplace_back();
      panel.batch = index;
      panel.residuals = {first, std::min<int64_t>(first + most, batch.count)};
      panel.first_row = batch.first_row + first * batch.rows;
      panel.first_value = cells.Cell(first);
      panel.rows = static_cast<int32_t>(panel.residuals.size() * batch.rows);
      panel.entries = static_cast<int32_t>(panel.residuals.size() * cells.cell_stride);
      panel.row_start = index_storage_.emplace_back(backend_, int64_t{panel.rows} + 1).data();
      panel.column = index_storage_.emplace_back(backend_, panel.entries).data();
      backend_.kernels<CrsKernels>().BuildStructure(view, panel);
    }
  }
}

void Jacobian::AllocateValues() {
  int64_t count = 0;
  for (const Page& page : pages_) count = std::max(count, page.view.value_count);
  values_ = storage_.Reserve(backend_, count * value_bytes());
  for (Page& page : pages_) {
    page.view.values = values_;
    page.view.single_precision = layout_.single_precision;
  }
}

const CellView* Jacobian::Cells(int page, int batch, int slot) const {
  const int place = places_[batch][slot];
  const BatchView& view = pages_[page].batches[batch];
  if (place == kNoCells) return nullptr;
  return place == kEliminatedCells ? &view.eliminated
                                   : &pages_[page].slots[view.first_slot + place];
}

TrackPairs Jacobian::CountPairs(int32_t max_track) const {
  return backend_.kernels<IndexKernels>().CountPairs({track_starts_.data(), track_starts_.size()},
                                                     program_.eliminated_count(), max_track);
}

bool Jacobian::RaisePrecision() {
  // The scratch memory of the linear solvers doubles too, and is less than half the values.
  if (!layout_.single_precision || backend_.available_bytes() / 3 < storage_.bytes() / 2) {
    return false;
  }
  layout_.single_precision = false;
  AllocateValues();
  return true;
}

}  // namespace piazzi::internal
