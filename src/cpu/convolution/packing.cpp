#include "cpu/convolution/packing.hpp"

#include "cpu/gemm/strategy/block_sizes.hpp"

namespace primlet::cpu::convolution {
namespace {

using std::int64_t;

constexpr int64_t band_rows = 64;

int64_t offset_of_tap(const core::filter& weights, int64_t tap) {
    const auto [depth, height, width] = weights.taps;
    return tap / width / height * weights.tap_strides[0] + tap / width % height * weights.tap_strides[1] +
           tap % width * weights.tap_strides[2];
}

} // namespace

core::filter in_depthwise_pack(core::filter weights, std::byte* pack) {
    weights.data = pack;
    weights.input_stride = 1;
    weights.group_stride = weights.inputs;
    weights.output_stride = weights.groups * weights.inputs;
    const int64_t tap = weights.outputs * weights.output_stride;
    weights.tap_strides = {weights.taps[1] * weights.taps[2] * tap, weights.taps[2] * tap, tap};
    return weights;
}

tile depthwise_row(const core::filter& weights, int64_t row) {
    return tile{weights.data, weights.type, weights.group_stride, weights.input_stride}.moved(
        offset_of_tap(weights, row / weights.outputs) + row % weights.outputs * weights.output_stride);
}

void copy_depthwise(const tile_mover& mover, const core::filter& from, const core::filter& to) {
    for (int64_t row = 0; row < from.tap_count() * from.outputs; ++row)
        mover.move(depthwise_row(from, row), depthwise_row(to, row), {from.groups, from.inputs});
}

/// Every set gets the room of the largest. That need not be the deepest, since the format depends on the depth.
panel_pack::panel_pack(const gemm::multiplier& gemm, const phases& sets, const core::filter& weights)
    : gemm_(gemm), phases_(sets), weights_(weights) {
    for (int64_t set = 0; set < sets.sets(); ++set)
        set_bytes_ = std::max(
            set_bytes_, weights.groups * gemm.layout_of(sets.taps_of(set, weights).depth(), weights.outputs).bytes());
}

/// Some rows of one panel. A filter's K is no single stride, so they pass through a dense buffer.
struct panel_pack::band {
    /// Calls visit(plain, staged, size) for the rows of each tap.
    template <class Visit>
    void for_each_tap(Visit visit) const {
        for (int64_t k = first_k, count = 0; k < first_k + layout.k; k += count) {
            const int64_t input = k % weights.inputs;
            count = std::min(weights.inputs - input, first_k + layout.k - k);
            visit(plain.moved(offset_of_tap(weights, k / weights.inputs)).from(input, 0), staged.from(k - first_k, 0),
                  tile_size{count, layout.n});
        }
    }

    const core::filter& weights;
    tile plain; ///< The panel's inputs and outputs, for the first tap.
    tile staged;
    gemm::packed_layout layout; ///< Of the band as a matrix of its own.
    int64_t first_k;
    std::byte* packed;
    std::int32_t* column_sums;
};

template <class Visit>
void panel_pack::for_each_band(executor& workers, std::byte* panels, Visit visit) const {
    if (bytes() == 0)
        return;
    const gemm::method& how = gemm_.how();
    const int64_t columns = weights_.outputs;
    const int64_t strips = core::ceil_div(columns, gemm::widest_strip);
    const work_split split{static_cast<double>(bytes()) * 0.3, phases_.sets() * weights_.groups * strips,
                           workers.threads()};
    workers.for_each(split.tasks, split.units, [&](const work_item& item) {
        alignas(64) std::array<float, band_rows * gemm::widest_strip> buffer;
        for (int64_t index = split.part(item).begin; index < split.part(item).end; ++index) {
            const int64_t set = index / strips / weights_.groups;
            const int64_t group = index / strips % weights_.groups;
            const core::filter own = phases_.taps_of(set, weights_);
            const gemm::packed_layout whole = gemm_.layout_of(own.depth(), columns);
            std::byte* const matrix = panels + offset_of(set) + group * whole.bytes();
            const tile plain =
                tile{own.data, own.type, own.input_stride, own.output_stride}.moved(group * own.group_stride);
            const int64_t first = index % strips * gemm::widest_strip;
            for (int64_t column = first; column < std::min(first + gemm::widest_strip, columns);
                 column += whole.panel_width)
                for (int64_t k = 0; k == 0 || k < whole.k; k += band_rows)
                    visit(band{own,
                               plain.from(0, column),
                               {reinterpret_cast<std::byte*>(buffer.data()), own.type, whole.panel_width, 1},
                               {*whole.format, whole.panel_width, how.lanes, std::min(band_rows, whole.k - k),
                                std::min(whole.panel_width, columns - column)},
                               k,
                               const_cast<std::byte*>(whole.view(matrix, k, column).data),
                               whole.format->has_column_sums
                                   ? reinterpret_cast<std::int32_t*>(matrix + whole.sums_offset()) + column
                                   : nullptr});
        }
    });
}

void panel_pack::pack(executor& workers, std::byte* panels) const {
    const gemm::method& how = gemm_.how();
    for_each_band(workers, panels, [&](const band& own) {
        if (own.column_sums != nullptr && own.first_k == 0)
            std::fill_n(own.column_sums, own.layout.width_at(0), 0);
        own.for_each_tap(
            [&](const tile& plain, const tile& staged, tile_size size) { how.mover.move(plain, staged, size); });
        if (own.layout.k > 0)
            own.layout.format->pack({how, own.layout, own.staged, {0, own.layout.n}, own.packed, own.column_sums});
    });
}

void panel_pack::unpack(executor& workers, std::byte* panels) const {
    const gemm::method& how = gemm_.how();
    for_each_band(workers, panels, [&](const band& own) {
        gemm_.unpack(own.layout, own.packed, 0, own.staged);
        own.for_each_tap(
            [&](const tile& plain, const tile& staged, tile_size size) { how.mover.move(staged, plain, size); });
    });
}

} // namespace primlet::cpu::convolution
