#include "gpu/weights/packer.hpp"

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "gpu/weights/launch.hpp"

namespace primlet::gpu {
namespace {

/// One tensor in a pack, whose last two axes are those of a matrix.
struct kept_tensor {
    primlet_slot kind; ///< 0 for the weights, or one of core::value_kinds.
    core::tensor view;
    arrangement order;
};

std::int64_t size_along(const core::tensor_desc& desc, int from_end) {
    return from_end <= desc.rank() ? desc.shape[desc.rank() - from_end] : 1;
}

bool suits_tensor_cores(const core::packed_weights& packed, const core::dims& groups, const machine& device) {
    const bool has_groups =
        std::ranges::any_of(packed.values, [](const core::held_values& held) { return size_along(held.desc, 2) != 1; });
    return device.has_tensor_cores && packed.desc.type.is_code() && !packed.values.empty() &&
           packed.desc.elements() > 0 && size_along(packed.desc, 2) <= most_tensor_k && groups.back() == 1 &&
           (!has_groups || groups[groups.size() - 2] % part_length == 0);
}

class pack_map {
public:
    pack_map(const core::packed_weights& packed, const core::dims& groups, const machine& device)
        : is_tiled(suits_tensor_cores(packed, groups, device)), data_(packed.data) {
        const std::int64_t k = size_along(packed.desc, 2);
        const std::int64_t n = size_along(packed.desc, 1);
        const std::int64_t tiles = core::ceil_div(n, tile_columns);
        if (is_tiled) {
            const std::int64_t tile = core::round_up(k * tile_columns, slab_bytes * 8 / packed.desc.type.bits());
            add(0, packed.desc, arrangement::fragments, {1, tile}, tiles * tile);
        } else {
            const std::int64_t pitch = core::round_up(k, 16);
            add(0, packed.desc, arrangement::strided, {1, pitch}, n * pitch);
        }
        for (const auto& [kind, desc] : packed.values) {
            const std::int64_t rows = size_along(desc, 2);
            const std::int64_t columns = size_along(desc, 1);
            if (is_tiled)
                add(kind, desc, arrangement::tiles, {rows > 1 ? tile_columns : 0, rows * tile_columns},
                    tiles * rows * tile_columns);
            else
                add(kind, desc, arrangement::strided, {rows > 1 ? columns : 0, columns > 1 ? 1 : 0}, rows * columns);
        }
    }

    bool is_tiled;
    core::fixed_vector<kept_tensor, 4> tensors;
    std::int64_t bytes = 0;

private:
    void add(primlet_slot kind, const core::tensor_desc& desc, arrangement order, std::array<std::int64_t, 2> strides,
             std::int64_t matrix_elements) {
        const int rank = std::max(desc.rank(), 2);
        bytes = core::round_up(bytes, PRIMLET_PACKED_ALIGNMENT);
        core::tensor view{
            {desc.type, core::dims(rank, 1)}, data_ != nullptr ? data_ + bytes : nullptr, core::dims(rank, 0), 0, 0};
        std::ranges::copy_backward(desc.shape, view.shape.end());
        std::ranges::copy_backward(strides, view.strides.end());
        std::int64_t elements = matrix_elements;
        for (int axis = rank - 3; axis >= 0; elements *= view.shape[axis--])
            view.strides[axis] = view.shape[axis] > 1 ? elements : 0;
        tensors.push_back({kind, view, order});
        bytes += desc.type.bytes_of(elements);
    }

    std::byte* data_;
};

stored_matrices stored_from(const core::matrix_stack& stack, arrangement order, const core::dims& batch,
                            std::int64_t matrix) {
    return {{stack.data, stack.type.id},
            stack.type.bits(),
            order,
            stack.offset(batch, matrix),
            stack.batch_strides.empty() ? 0 : stack.batch_strides.back(),
            stack.row_stride,
            stack.column_stride};
}

void copy(core::stream& on, const core::dims& shape, const kept_tensor& from, const kept_tensor& to) {
    const core::dims batch = core::batch_of(shape);
    for_each_inner_batch(batch, [&](std::int64_t matrix, std::int64_t count) {
        const auto side = [&](const kept_tensor& each) {
            return stored_from(core::stack_of(each.view, shape), each.order, batch, matrix);
        };
        launch_copy(on.native(), {side(from), side(to), count, shape[shape.size() - 2], shape.back()});
    });
}

bool lies_in_octets(const stored_matrices& codes) {
    const std::uintptr_t alignment = std::min(codes.bits, vector_bytes);
    return codes.row_stride == 1 && (codes.first | codes.batch_stride | codes.column_stride) % octet_length == 0 &&
           reinterpret_cast<std::uintptr_t>(codes.elements.data) % alignment == 0;
}

} // namespace

std::size_t weights_packer::packed_size(const core::packed_weights& packed) const {
    return pack_map{packed, weights_.values().groups(), device_}.bytes;
}

void weights_packer::pack(core::stream& on, const core::arguments& args, core::packed_weights& packed) const {
    const runtime::device_scope scope{static_cast<stream&>(on).device()};
    static_cast<stream&>(on).check_reachable(args);
    weights_.check(args);
    packed.layout = on.owner().name();
    packed.groups = weights_.values().groups();
    for (const pack_map map{packed, packed.groups, device_}; const kept_tensor& kept : map.tensors) {
        core::dims shape = kept.view.shape;
        if (map.is_tiled) // A value that all columns share is repeated for each.
            shape.back() = packed.desc.shape.back();
        copy(on, shape, {kept.kind, args[kept.kind + packed.source], arrangement::strided}, kept);
    }
    on.wait();
}

void weights_packer::unpack(core::stream& on, const core::packed_weights& packed, const core::arguments& args) const {
    const runtime::device_scope scope{static_cast<stream&>(on).device()};
    static_cast<stream&>(on).check_reachable(args);
    on.wait(); // Refuses a capture.
    for (const pack_map map{packed, packed.groups, device_}; const kept_tensor& kept : map.tensors)
        if (const core::tensor* target = args.find(kept.kind + PRIMLET_ARG_WEIGHTS))
            copy(on, kept.view.shape, kept, {kept.kind, *target, arrangement::strided});
    on.wait();
}

void weights_packer::bind(const core::call& current, const core::dims& result, core::matmul_problem& problem) const {
    const core::slot name{weights_.tensor().id};
    const core::packed_weights* const packed = current.args.packed(name.id);
    if (packed == nullptr)
        return;
    if (packed->layout != current.on.owner().name())
        core::invalid(name, " were packed on ", packed->layout, ", expected ", current.on.owner().name());
    const pack_map map{*packed, packed->groups, device_};
    problem.weights = core::stack_of(map.tensors[0].view, result);
    core::quantized_stack& values = problem.weights_values;
    const std::array stacks{&values.scales, &values.zero_points, &values.offsets};
    for (const kept_tensor& kept : std::span{map.tensors}.subspan(1)) {
        const auto index = std::ranges::find(core::value_kinds, kept.kind) - core::value_kinds.begin();
        if (kept.view.elements() > 0)
            *stacks[index] = core::stack_of(kept.view, result);
        if (map.is_tiled)
            problem.packed.in_panels[index] = kept.view.type;
    }
}

weights_view weights_packer::view_of_stack(const core::call& current) const {
    const core::dims& shape = current.args[weights_.tensor().id].shape;
    core::matmul_problem problem{};
    problem.k = shape[1];
    problem.n = shape[2];
    problem.batch = core::batch_of(shape);
    weights_.describe(current.args, shape, problem);
    bind(current, shape, problem);
    return view_of(problem);
}

weights_view view_of(const core::matmul_problem& problem, std::int64_t matrix) {
    const bool is_tiled = std::ranges::any_of(problem.packed.in_panels, &core::data_type::is_known);
    const core::quantized_stack& values = problem.weights_values;
    const auto values_from = [&](const core::matrix_stack& stack) {
        return stored_from(stack, is_tiled ? arrangement::tiles : arrangement::strided, problem.batch, matrix);
    };
    const stored_matrices codes =
        stored_from(problem.weights, is_tiled ? arrangement::fragments : arrangement::strided, problem.batch, matrix);
    const bool has_groups = (values.scales.row_stride | values.zero_points.row_stride | values.offsets.row_stride) != 0;
    return {codes,
            values_from(values.scales),
            values_from(values.zero_points),
            values_from(values.offsets),
            problem.k,
            problem.n,
            has_groups ? values.group_rows : std::max<std::int64_t>(problem.k, 1),
            values.group_columns,
            lies_in_octets(codes)};
}

} // namespace primlet::gpu
