// The driver of layer_norm and rms_norm.
#include "cpu/primitive.hpp"

#include "cpu/norm/long_rows.hpp"
#include "cpu/norm/whole_rows.hpp"

namespace primlet::cpu::norm {
namespace {

class primitive final : public core::primitive_for<core::norm> {
public:
    primitive(operation_ptr described, const machine& host) : primitive_for(std::move(described)), host_(host) {}

    [[nodiscard]] std::string implementation() const override {
        return core::text("rows:", host_.instructions.tier_name());
    }

    [[nodiscard]] std::size_t scratch_bound(const core::signature& largest, int threads) const override {
        return threads * whole_row_norm::task_floats(largest.front().desc.shape.back(), true) * sizeof(float);
    }

    void execute(const core::call& current) const override {
        const core::norm_problem problem = op().problem(current.args);
        if (problem.tensors[core::norm_problem::src]->empty())
            return;
        const operands all{problem, host_};
        if (long_row_norm::suits(all, host_, current.on.threads()))
            return long_row_norm{all, host_, current.on.threads()}.execute(current);
        const whole_row_norm work{all, host_, current.on.threads()};
        share_pieces(work, work.work_ns(), current);
    }

private:
    machine host_;
};

} // namespace
} // namespace primlet::cpu::norm

namespace primlet::cpu {

std::unique_ptr<core::primitive> make_norm(operation_ptr op, const machine& host) {
    return std::make_unique<norm::primitive>(std::move(op), host);
}

} // namespace primlet::cpu
