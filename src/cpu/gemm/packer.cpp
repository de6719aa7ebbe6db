#include "cpu/gemm/packer.hpp"

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

constexpr primlet_slot weights_slot = PRIMLET_ARG_WEIGHTS;

/// In panel_types.
int place_of(primlet_slot kind) { return kind == PRIMLET_ARG_SCALES ? 0 : kind == PRIMLET_ARG_ZERO_POINTS ? 1 : 2; }

/// Values lie in the panels if each column and each of several groups has its own. There they take no more room than
/// they came in, but for nibbles, which become bytes.
panel_types types_in_panels(const operand_types& types, const core::dims& groups, const core::packed_weights& packed) {
    panel_types in_panels{};
    if (packed.values.empty() || types.weights_group == 0 || types.has_odd_weights_groups() || groups.back() != 1)
        return in_panels;
    core::dims grid = packed.desc.shape;
    int64_t& along_k = grid[grid.size() - 2];
    along_k = core::ceil_div(along_k, types.weights_group);
    for (const auto& [kind, desc] : packed.values)
        if (along_k > 1 && desc.elements() == core::tensor_desc{{}, grid}.elements())
            in_panels[place_of(kind)] = {desc.type == PRIMLET_S4   ? PRIMLET_S8
                                         : desc.type == PRIMLET_U4 ? PRIMLET_U8
                                                                   : desc.type.id};
    return in_panels;
}

/// Where the parts of a pack lie.
class pack_map {
public:
    pack_map(const multiplier& gemm, const core::weights_operand& weights, const core::packed_weights& packed)
        : in_panels(types_in_panels(gemm.how().types, weights.values().groups(), packed)),
          layout(gemm.layout_of(packed.desc.shape[packed.desc.rank() - 2], packed.desc.shape.back(), in_panels)),
          batch(core::batch_of(packed.desc.shape)), matrices(core::tensor_desc{{}, batch}.elements()), how_(gemm.how()),
          packed_(packed) {}

    [[nodiscard]] bool has_copy(int index) const { return !in_panels[place_of(packed_.values[index].kind)].is_known(); }

    /// The dense copy of the values at this index. One past the last gives the end of the pack.
    [[nodiscard]] int64_t copy_offset(int index) const {
        int64_t offset = matrices * layout.bytes();
        for (int earlier = 0; earlier < index; ++earlier)
            offset += has_copy(earlier) ? core::round_up(packed_.values[earlier].desc.bytes(), 16) : 0;
        return offset;
    }

    /// Calls move(the caller's, the pack's, size) for each array of a panel that `args` has for the weights in `owner`.
    template <class Move>
    void for_each_array(const core::arguments& args, primlet_slot owner, int64_t matrix, int64_t panel,
                        Move move) const {
        const value_layout arrays{how_.types, in_panels, layout.k};
        const int64_t column = panel * layout.panel_width;
        const std::byte* const values = layout.values_of(packed_.data + matrix * layout.bytes(), column);
        for (int place = 0; const value_array& array : {arrays.scales, arrays.zero_points, arrays.offsets})
            if (const core::tensor* given = args.find(core::value_kinds[place++] + owner); given != nullptr && array)
                move(matrix_of(*given, matrix).from(0, column), array.in(values, layout.width_at(column)),
                     tile_size{core::ceil_div(layout.k, array.group), std::min(layout.panel_width, layout.n - column)});
    }

    [[nodiscard]] core::tensor copy_of(int index) const {
        const core::tensor_desc& desc = packed_.values[index].desc;
        core::tensor copy{desc, packed_.data + copy_offset(index), core::dense_strides(desc.shape), 0, desc.bytes()};
        for (int axis = 0; axis < copy.rank(); ++axis)
            copy.strides[axis] = copy.shape[axis] == 1 ? 0 : copy.strides[axis];
        return copy;
    }

    /// Calls visit(matrix, its packed form, panel) for each panel.
    template <class Visit>
    void for_each_panel(executor& workers, int tasks, Visit visit) const {
        workers.for_each(tasks, layout.bytes() == 0 ? 0 : matrices * layout.panels(), [&](const work_item& item) {
            const int64_t matrix = item.unit / layout.panels();
            visit(matrix, packed_.data + matrix * layout.bytes(), item.unit % layout.panels());
        });
    }

    [[nodiscard]] tile matrix_of(const core::tensor& view, int64_t matrix) const {
        return tile::of(core::stack_of(view, packed_.desc.shape), batch, matrix);
    }

    panel_types in_panels;
    packed_layout layout;
    core::dims batch;
    int64_t matrices;

private:
    const method& how_;
    const core::packed_weights& packed_;
};

/// Between two tensors of one shape.
void copy_values(const tile_mover& mover, const core::tensor& from, const core::tensor& to) {
    core::dims shape(std::max(2 - from.rank(), 0), 1);
    for (const int64_t size : from.shape)
        shape.push_back(size);
    const core::dims batch = core::batch_of(shape);
    for (int64_t matrix = 0; !from.empty() && matrix < core::tensor_desc{{}, batch}.elements(); ++matrix)
        mover.move(tile::of(core::stack_of(from, shape), batch, matrix),
                   tile::of(core::stack_of(to, shape), batch, matrix), {shape[shape.size() - 2], shape.back()});
}

core::matrix_stack& stack_for(primlet_slot kind, core::quantized_stack& values) {
    return kind == PRIMLET_ARG_SCALES    ? values.scales
           : kind == PRIMLET_ARG_OFFSETS ? values.offsets
                                         : values.zero_points;
}

} // namespace

std::size_t packer::packed_size(const core::packed_weights& packed) const {
    core::signature shapes{{.id = packed.source, .desc = packed.desc}};
    for (const core::held_values& held : packed.values)
        shapes.push_back({.id = held.kind + packed.source, .desc = held.desc});
    weights_.check(shapes);
    return pack_map{gemm_, weights_, packed}.copy_offset(packed.values.size());
}

void packer::pack(executor& workers, const core::arguments& args, core::packed_weights& packed) const {
    const core::tensor& weights = args[packed.source];
    core::check_blocks({packed.source}, weights, weights.rank() - 2);
    const pack_map map{gemm_, weights_, packed};
    packed.layout = core::text(tier_, map.layout.format->name);
    packed.groups = weights_.values().groups();
    map.for_each_panel(workers, useful_threads(static_cast<double>(packed.bytes) * 0.1, workers.threads()),
                       [&](int64_t matrix, std::byte* own, int64_t panel) {
                           const int64_t column = panel * map.layout.panel_width;
                           std::fill_n(const_cast<std::byte*>(map.layout.values_of(own, column)),
                                       map.layout.width_at(column) * map.layout.value_bytes, std::byte{});
                           gemm_.pack(map.layout, map.matrix_of(weights, matrix), panel, own);
                           map.for_each_array(args, packed.source, matrix, panel,
                                              [&](tile given, tile kept, tile_size size) {
                                                  gemm_.how().mover.move(given, kept, size);
                                              });
                       });
    std::fill(packed.data + map.copy_offset(0), packed.data + packed.bytes, std::byte{});
    for (int index = 0; index < packed.values.size(); ++index)
        if (map.has_copy(index))
            copy_values(gemm_.how().mover, args[packed.values[index].kind + packed.source], map.copy_of(index));
}

void packer::unpack(executor& workers, const core::packed_weights& packed, const core::arguments& args) const {
    const pack_map map{gemm_, weights_, packed};
    const core::tensor* const weights = args.find(weights_slot);
    if (weights != nullptr)
        core::check_blocks({weights_slot}, *weights, weights->rank() - 2);
    // Two panels of nibbles may share a byte, so one task writes them all.
    const bool shares_bytes = std::ranges::any_of(
        args.slots(), [&](primlet_slot id) { return args[id].type.is_code() && args[id].type.bits() == 4; });
    const int tasks = shares_bytes ? 1 : useful_threads(static_cast<double>(packed.bytes) * 0.2, workers.threads());
    map.for_each_panel(workers, tasks, [&](int64_t matrix, const std::byte* own, int64_t panel) {
        if (weights != nullptr && !weights->empty())
            gemm_.unpack(map.layout, own, panel, map.matrix_of(*weights, matrix));
        map.for_each_array(args, weights_slot, matrix, panel,
                           [&](tile given, tile kept, tile_size size) { gemm_.how().mover.move(kept, given, size); });
    });
    for (int index = 0; index < packed.values.size(); ++index)
        if (const core::tensor* values = args.find(packed.values[index].kind + weights_slot);
            values != nullptr && map.has_copy(index))
            copy_values(gemm_.how().mover, map.copy_of(index), *values);
}

void packer::bind(const core::arguments& args, const core::dims& result, core::matmul_problem& problem) const {
    const core::slot name{weights_.tensor().id};
    const core::packed_weights* const packed = args.packed(name.id);
    if (packed == nullptr)
        return;
    const pack_map map{gemm_, weights_, *packed};
    if (const std::string_view given = packed->layout;
        !given.starts_with(tier_) || given.substr(tier_.size()) != map.layout.format->name)
        core::invalid(name, " were packed for ", given, ", expected ", tier_, map.layout.format->name);
    problem.packed.in_panels = map.in_panels;
    for (int index = 0; index < packed->values.size(); ++index)
        if (const core::tensor copy = map.copy_of(index); map.has_copy(index) && !copy.empty())
            stack_for(packed->values[index].kind, problem.weights_values) = core::stack_of(copy, result);
}

void select_weights(const core::dims& batch, int64_t matrix, core::matmul_problem& problem) {
    core::quantized_stack& values = problem.weights_values;
    for (core::matrix_stack* stack : {&problem.weights, &values.scales, &values.zero_points, &values.offsets}) {
        stack->first = stack->offset(batch, matrix);
        stack->batch_strides = {};
    }
}

} // namespace primlet::cpu::gemm
