// experts: the whole block of a mixture of experts.
#include "cpu/experts/mixture.hpp"
#include "cpu/experts/primitives.hpp"

namespace primlet::cpu::experts {
namespace {

class primitive final : public core::primitive_for<core::experts> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), layer_(op(), host) {}

    [[nodiscard]] std::string implementation() const override {
        const std::string first = layer_.gate_up.name();
        const std::string second = layer_.down.name();
        return first == second ? first : core::text(first, '+', second);
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        const auto size_of = [&](primlet_slot id, int axis) {
            return std::min(core::find(largest, id)->shape[axis], core::experts::largest_size);
        };
        const core::experts_sizes sizes{.tokens = size_of(PRIMLET_ARG_INDICES, 0),
                                        .chosen = size_of(PRIMLET_ARG_INDICES, 1),
                                        .experts = size_of(PRIMLET_ARG_DOWN_WEIGHTS, 0),
                                        .width = size_of(PRIMLET_ARG_DOWN_WEIGHTS, 2),
                                        .inner_width = size_of(PRIMLET_ARG_DOWN_WEIGHTS, 1)};
        return workspace{sizes, layer_.hidden_type, threads}.bound + layer_.task_bytes(sizes) * threads;
    }

    void execute(const core::call& current) const override {
        mixture work{layer_, op().sizes(current.args), current.args, stream::workers_of(current.on)};
        if (current.args[PRIMLET_ARG_DST].empty())
            return;
        if (current.plan != nullptr)
            *current.plan = work.describe();
        work.run(current.scratch(work.scratch_bytes()));
    }

    [[nodiscard]] std::size_t packed_size(const core::packed_weights& packed) const override {
        return packer_of(packed).packed_size(packed);
    }

    void pack(core::stream& on, const core::arguments& args, core::packed_weights& packed) const override {
        packer_of(packed).pack(stream::workers_of(on), args, packed);
    }

    void unpack(core::stream& on, const core::packed_weights& packed, const core::arguments& args) const override {
        packer_of(packed).unpack(stream::workers_of(on), packed, args);
    }

private:
    [[nodiscard]] const gemm::packer& packer_of(const core::packed_weights& packed) const {
        if (packed.source == PRIMLET_ARG_GATE && layer_.gate)
            return layer_.gate->packer();
        return (packed.source == PRIMLET_ARG_WEIGHTS ? layer_.gate_up : layer_.down).packer();
    }

    layer layer_;
};

} // namespace

std::unique_ptr<core::primitive> make_fused(operation_ptr op, const machine& host) {
    return std::make_unique<primitive>(std::move(op), host);
}

} // namespace primlet::cpu::experts
