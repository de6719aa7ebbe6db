// libFuzzer's target for the C ABI: it describes an operation, asks about it, and executes it on small tensors.
#include "choices.hpp"

#include <primlet/engine.hpp>

#include <algorithm>
#include <cstring>
#include <deque>
#include <iostream>
#include <numeric>
#include <span>

namespace primlet::fuzz {
namespace {

constexpr double most_elements = 1 << 16;

void require(bool condition, const char* promise) {
    if (condition)
        return;
    std::cerr << "Broken: " << promise << ". The last error was: " << primlet_last_error() << '\n';
    std::abort();
}

bool succeeds(primlet_status result) {
    require(result >= PRIMLET_SUCCESS && result <= PRIMLET_UNSUPPORTED, "bad input is invalid or unsupported");
    return result == PRIMLET_SUCCESS;
}

/// Each has an allocation of exactly its span, so AddressSanitizer sees any access outside it.
struct tensor {
    primlet_slot slot;
    primlet_view view;
    std::vector<std::uint8_t> bytes{};
    std::vector<std::uint8_t> before{};
};

/// False if it would be too large.
bool lay_out(tensor& made, choices& choose) {
    const primlet_tensor_desc& desc = made.view.desc;
    std::vector<int> order(desc.rank);
    std::iota(order.rbegin(), order.rend(), 0);
    if (desc.rank > 1 && choose.below(4) == 3)
        std::swap(order[0], order[choose.below(desc.rank)]);
    const bool is_empty = std::count(desc.dims, desc.dims + desc.rank, 0) != 0;
    std::int64_t lowest = 0;
    std::int64_t highest = 0;
    std::int64_t pitch = 1;
    for (const int axis : order) {
        const std::int64_t size = desc.dims[axis];
        if (size < 0 || static_cast<double>(size) * static_cast<double>(pitch) > most_elements)
            return false;
        const std::int64_t stride = pitch * choose.one_of({1, 1, 1, 1, 1, 2, -1, 0});
        made.view.strides[axis] = (size == 1 || is_empty) && choose.rarely() ? choose.wild() : stride;
        (stride < 0 ? lowest : highest) += (size - 1) * stride;
        pitch = std::max(pitch, std::abs(stride)) * std::max<std::int64_t>(size, 1);
    }
    if (is_empty)
        return true;
    const int bits = primlet_type_bits(desc.type);
    // 256 elements of any type are whole bytes.
    const int block = primlet_block_elements(desc.type);
    const int bytes_of_256 = block != 0 ? 256 / block * primlet_block_bytes(desc.type) : 32 * bits;
    const std::int64_t first = lowest * bytes_of_256 >> 8;
    made.bytes.resize(((highest + 1) * bytes_of_256 + 255) / 256 - first);
    made.view.data = made.bytes.data() - first;
    // Zeros and small integers are valid indices and lengths. Other patterns give infinities and NaN too.
    const int pattern = choose.below(256);
    const bool rises = made.slot == PRIMLET_ARG_QUERY_OFFSETS || made.slot == PRIMLET_ARG_KEY_OFFSETS;
    for (std::size_t place = 0; place < made.bytes.size(); ++place) {
        const std::size_t small = rises ? pattern * (place * 8 / bits) : pattern;
        made.bytes[place] = pattern < 64 ? (place * 8 % bits == 0 ? small : 0) : pattern * (place + 1) * 167 >> 3;
    }
    made.before = made.bytes;
    return true;
}

std::vector<primlet_slot> outputs_of(primlet_op op, choices& choose) {
    if (op == PRIMLET_OP_SOFTMAX_BACKWARD)
        return {PRIMLET_ARG_DIFF_SRC};
    std::vector<primlet_slot> slots{PRIMLET_ARG_DST};
    for (const primlet_slot optional : {PRIMLET_ARG_COUNT, PRIMLET_ARG_SUM, PRIMLET_ARG_DST_TRANSPOSED,
                                        PRIMLET_ARG_AMAX, PRIMLET_ARG_SCALE_INVERSE, PRIMLET_ARG_LOG_SUM_EXP})
        if (choose.below(4) != 3)
            slots.push_back(optional);
    return slots;
}

void settle(primlet_tensor_desc& desc, choices& choose) {
    for (int axis = 0; axis < desc.rank; ++axis)
        if (desc.dims[axis] == PRIMLET_DYNAMIC || choose.rarely())
            desc.dims[axis] = choose.size();
}

/// Its tasks run in turn, last first.
stream make_stream(const engine& where, int threads) {
    return stream{where, {.threads = threads, .parallel_for = [](int count, task run) {
                              while (count > 0)
                                  run(--count);
                          }}};
}

void execute(const primlet_primitive* primitive, stream& on, std::deque<tensor>& tensors, choices& choose) {
    std::vector<primlet_arg> args;
    std::shared_ptr<primlet_packed_weights> owner;
    for (tensor& each : tensors) {
        args.push_back({choose.rarely() ? choose.slot() : each.slot, &each.view, nullptr});
        primlet_packed_weights* packed = nullptr;
        if (each.slot == PRIMLET_ARG_WEIGHTS && choose.below(2) == 1 &&
            succeeds(primlet_pack_weights(primitive, on.raw(), &args.back(), 1, &packed))) {
            owner = {packed, primlet_packed_weights_destroy};
            args.back() = {each.slot, nullptr, packed};
        }
    }
    const bool is_whole = args.back().slot == tensors.back().slot;
    if (succeeds(primlet_execute(primitive, on.raw(), args.data(), args.size())))
        return;
    require(!is_whole || std::strstr(primlet_last_error(), "bytes, expected at least") == nullptr ||
                tensors.back().slot != PRIMLET_ARG_SCRATCH,
            "the bound on scratch is enough");
    for (const tensor& each : tensors)
        require(each.slot == PRIMLET_ARG_SCRATCH || each.bytes == each.before, "a refused call writes nothing");
}

void try_call(const engine& where, const primlet_primitive_desc* desc, const primlet_op_desc& op, choices& choose) {
    const std::vector<primlet_slot> outputs = outputs_of(op.op, choose);
    std::deque<tensor> tensors;
    std::vector<primlet_operand> inputs;
    for (primlet_operand each : std::span{op.operands, op.operand_count}) {
        if (std::ranges::count(outputs, each.slot) != 0 || each.desc.rank < 0)
            continue;
        settle(each.desc, choose);
        tensors.push_back({each.slot, {nullptr, each.desc, {}}});
        if (op.op != PRIMLET_OP_QUANTIZE || each.slot == PRIMLET_ARG_SRC)
            inputs.push_back(each);
    }
    for (const primlet_slot slot : outputs)
        if (primlet_tensor_desc found{};
            succeeds(primlet_primitive_desc_tensor(desc, slot, inputs.data(), inputs.size(), &found))) {
            settle(found, choose);
            tensors.push_back({slot, {nullptr, found, {}}});
        }
    const int threads = choose.one_of({1, 2, 3, 8, 64});
    std::size_t bound = 0;
    const bool has_bound =
        succeeds(primlet_primitive_desc_scratch_size(desc, inputs.data(), inputs.size(), threads, &bound));
    if (tensors.empty() || !std::ranges::all_of(tensors, [&](tensor& each) { return lay_out(each, choose); }))
        return;
    if (choose.below(8) == 7) { // In place.
        const tensor& other = tensors[choose.below(static_cast<int>(tensors.size()))];
        tensors.back().view = other.view;
    }
    const std::unique_ptr<std::byte[]> scratch{has_bound && bound < 8 << 20 ? new std::byte[bound] : nullptr};
    if (scratch && choose.below(2) == 0)
        tensors.push_back({PRIMLET_ARG_SCRATCH, {scratch.get(), {PRIMLET_U8, 1, {static_cast<int64_t>(bound)}}, {1}}});

    const std::shared_ptr primitive = detail::make_handle(primlet_primitive_destroy, primlet_primitive_create, desc);
    stream on = make_stream(where, threads);
    execute(primitive.get(), on, tensors, choose);
}

void try_operation(choices choose) {
    static const std::array engines{engine{}, engine{"cpu", {"avx2"}}, engine{"cpu", {"baseline"}}};
    const engine& where = engines[choose.below(engines.size())];
    const primlet_op kind = choose.code_in(names::operations);
    const std::vector<primlet_operand> operands = choose.operands(kind);
    const std::vector<primlet_option> options = choose.options(kind);
    const std::vector<primlet_post_op> post_ops = choose.post_ops();
    const primlet_op_desc op{choose.rarely() ? choose.below(sizeof op) : sizeof op,
                             kind,
                             choose.rarely() ? nullptr : operands.data(),
                             operands.size(),
                             options.data(),
                             options.size(),
                             post_ops.data(),
                             post_ops.size()};
    primlet_primitive_desc* desc = nullptr;
    if (succeeds(primlet_primitive_desc_create(where.raw(), &op, &desc)))
        try_call(where, desc, op, choose);
    primlet_primitive_desc_destroy(desc);
}

} // namespace
} // namespace primlet::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    primlet::fuzz::try_operation({data, size});
    return 0;
}
