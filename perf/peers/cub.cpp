// CUB's device-wide sum and selection.
#include "peers/peers.hpp"

#include "gpu/contender.hpp"
#include "gpu/cuda_loops.hpp"

#include <primlet/memory.hpp>

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

using cub_call = std::function<void(cub_workspace&, const tensor_set&)>;

template <class T>
T* elements(const tensor_set& tensors, const char* name) {
    return reinterpret_cast<T*>(tensors.at(name).begin());
}

cub_call call_for(const nlohmann::json& op, const std::vector<operand>& operands) {
    const oracle::layout& src = operands[0].arrangement;
    const std::int64_t count = oracle::element_count(src.shape);
    const auto size_of = [&](std::size_t index) { return oracle::element_count(operands[index].arrangement.shape); };
    if (count > INT32_MAX || std::ranges::any_of(operands, [](const operand& each) {
            return each.arrangement.strides != oracle::dense_strides(each.arrangement.shape);
        }))
        skip("it takes dense tensors of under 2^31 elements");
    if (op["op"] == "reduction" && op["algorithm"] == "sum" && size_of(1) == 1 && src.type != f64 &&
        operands[1].arrangement.type == f32)
        return [count, type = static_cast<primlet_type>(src.type)](cub_workspace& workspace, const tensor_set& own) {
            cub_sum(workspace, own.at("src").begin(), type, count, elements<float>(own, "dst"));
        };
    if (op["op"] != "masked_select" || src.element_bytes() != 4 || size_of(1) != count || size_of(2) != count)
        skip("it has only f32 sums of a whole tensor, and masked_select of 4-byte elements without broadcasting");
    return [count](cub_workspace& workspace, const tensor_set& own) {
        cub_select(workspace, elements<std::uint32_t>(own, "src"), elements<std::uint8_t>(own, "mask"), count,
                   elements<std::uint32_t>(own, "dst"), elements<std::int64_t>(own, "count"));
    };
}

} // namespace

std::unique_ptr<contender> make_cub_peer(const problem& work, stream& on) {
    if (!on.engine().name().starts_with("cuda"))
        skip("it runs on the cuda engine");
    const cub_call call = call_for(work.describe(), work.operands());
    return make_gpu_contender(on, work.operands(), "cub", [call, &on](const tensor_set& tensors) {
        cub_workspace workspace{nullptr, 0, on.native()};
        call(workspace, tensors);
        const memory owner{on.engine(), {u8, {workspace.size}}};
        return [=]() mutable {
            workspace.bytes = owner.data();
            call(workspace, tensors);
        };
    });
}

} // namespace primlet::perf
