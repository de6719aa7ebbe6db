#include "cpu/gemm/packer.hpp"

namespace primlet::cpu::gemm {
namespace {

using std::int64_t;

constexpr primlet_slot weights_slot = PRIMLET_ARG_WEIGHTS;

/// Where the parts of a pack lie.
class pack_map {
public:
    pack_map(const multiplier& gemm, const core::packed_weights& packed)
        : layout(gemm.layout_of(packed.desc.shape[packed.desc.rank() - 2], packed.desc.shape.back())),
          batch(core::batch_of(packed.desc.shape)), matrices(core::tensor_desc{{}, batch}.elements()), packed_(packed) {
    }

    /// The dense copy of the values at this index. One past the last gives the end of the pack.
    [[nodiscard]] int64_t copy_offset(int index) const {
        int64_t offset = matrices * layout.bytes();
        for (int earlier = 0; earlier < index; ++earlier)
            offset += core::round_up(packed_.values[earlier].desc.bytes(), 16);
        return offset;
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

    packed_layout layout;
    core::dims batch;
    int64_t matrices;

private:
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
    return pack_map{gemm_, packed}.copy_offset(packed.values.size());
}

void packer::pack(executor& workers, const core::arguments& args, core::packed_weights& packed) const {
    const core::tensor& weights = args[packed.source];
    core::check_blocks({packed.source}, weights, weights.rank() - 2);
    const pack_map map{gemm_, packed};
    packed.layout = core::text(tier_, map.layout.format->name);
    packed.groups = weights_.values().groups();
    map.for_each_panel(workers, useful_threads(static_cast<double>(packed.bytes) * 0.1, workers.threads()),
                       [&](int64_t matrix, std::byte* own, int64_t panel) {
                           gemm_.pack(map.layout, map.matrix_of(weights, matrix), panel, own);
                       });
    std::fill(packed.data + map.copy_offset(0), packed.data + packed.bytes, std::byte{});
    for (int index = 0; index < packed.values.size(); ++index)
        copy_values(gemm_.how().mover, args[packed.values[index].kind + packed.source], map.copy_of(index));
}

void packer::unpack(executor& workers, const core::packed_weights& packed, const core::arguments& args) const {
    const pack_map map{gemm_, packed};
    if (const core::tensor* weights = args.find(weights_slot); weights != nullptr && !weights->empty()) {
        core::check_blocks({weights_slot}, *weights, weights->rank() - 2);
        // Two panels of nibbles may share a byte, so one task writes them all.
        const bool shares_bytes = weights->type.is_code() && weights->type.bits() == 4;
        map.for_each_panel(
            workers, shares_bytes ? 1 : useful_threads(static_cast<double>(packed.bytes) * 0.2, workers.threads()),
            [&](int64_t matrix, const std::byte* own, int64_t panel) {
                gemm_.unpack(map.layout, own, panel, map.matrix_of(*weights, matrix));
            });
    }
    for (int index = 0; index < packed.values.size(); ++index)
        if (const core::tensor* values = args.find(packed.values[index].kind + weights_slot))
            copy_values(gemm_.how().mover, map.copy_of(index), *values);
}

void packer::bind(const core::arguments& args, const core::dims& result, core::matmul_problem& problem) const {
    const core::slot name{weights_.tensor().id};
    const core::packed_weights* const packed = args.packed(name.id);
    if (packed == nullptr)
        return;
    const pack_map map{gemm_, *packed};
    if (const std::string_view given = packed->layout;
        !given.starts_with(tier_) || given.substr(tier_.size()) != map.layout.format->name)
        core::invalid(name, " were packed for ", given, ", expected ", tier_, map.layout.format->name);
    for (int index = 0; index < packed->values.size(); ++index)
        if (const core::tensor copy = map.copy_of(index); !copy.empty())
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
