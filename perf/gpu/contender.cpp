#include "gpu/contender.hpp"

#include "gpu/cuda_loops.hpp"
#include "gpu/vendor.hpp"

#include <primlet/memory.hpp>

#include <cmath>

namespace primlet::perf {
namespace {

constexpr double rotated_bytes = 256 << 20;
constexpr double most_sets = 1024;
constexpr std::size_t least_calls_per_graph = 8;

class gpu_contender final : public contender {
public:
    gpu_contender(stream& on, std::vector<operand> operands, std::string implementation, call_binder binder)
        : on_(on), operands_(std::move(operands)), implementation_(std::move(implementation)),
          binder_(std::move(binder)) {}

    [[nodiscard]] std::string implementation() const override { return implementation_; }

    void bind(const std::vector<tensor_set>& sets) override {
        host_ = &sets.front();
        add_set();
    }

    void run_once() override {
        calls_.front()();
        for (std::size_t index = 0; index < operands_.size(); ++index)
            if (const oracle::host_tensor& tensor = host_->at(operands_[index].name); operands_[index].is_output)
                spans_[index].read(on_, tensor.begin(), tensor.size_bytes());
    }

    double time_round(const round_request& request) override {
        if (!graph_)
            capture();
        const auto replay = [&] { graph_->launch(); };
        vendor::time_on_gpu(on_.native(), request.warm_seconds, replay);
        return vendor::time_on_gpu(on_.native(), request.timed_seconds, replay) / static_cast<double>(graph_calls_);
    }

private:
    void add_set() {
        tensor_set tensors;
        for (std::size_t index = 0; index < operands_.size(); ++index) {
            const oracle::host_tensor& source = host_->at(operands_[index].name);
            memory span{on_.engine(), {u8, {source.size_bytes()}}};
            calls_.empty() ? span.write(on_, source.begin(), source.size_bytes()) : span.copy_from(on_, spans_[index]);
            tensors.emplace(operands_[index].name, oracle::host_tensor{source.arrangement(), span.data()});
            spans_.push_back(span);
        }
        calls_.push_back(binder_(tensors));
    }

    void capture() {
        while (calls_.size() < gpu_set_count(operands_))
            add_set();
        calls_.front()(); // Grows the scratch, which a capture cannot.
        graph_calls_ = (least_calls_per_graph + calls_.size() - 1) / calls_.size() * calls_.size();
        vendor::select(on_.engine());
        graph_.emplace(on_.native(), [&] {
            for (std::size_t call = 0; call < graph_calls_; ++call)
                calls_[call % calls_.size()]();
        });
    }

    stream& on_;
    std::vector<operand> operands_;
    std::string implementation_;
    call_binder binder_;
    const tensor_set* host_ = nullptr;
    std::vector<memory> spans_; ///< Set by set.
    std::vector<std::function<void()>> calls_;
    std::optional<vendor::graph> graph_;
    std::size_t graph_calls_ = 0;
};

class gpu_limit final : public contender {
public:
    gpu_limit(stream& on, const workload& cost) {
        const std::int64_t half = (static_cast<std::int64_t>(cost.bytes) / 2 + 15) / 16 * 16;
        const oracle::host_tensor bytes{{u8, {std::max<std::int64_t>(half, 16)}}};
        bytes.fill_random_bits(1);
        sets_ = {{{"from", bytes}, {"to", bytes}}};
        const auto add = [&](auto copy) {
            copiers_.push_back(make_gpu_contender(on, {{"from", bytes.arrangement()}, {"to", bytes.arrangement()}}, "",
                                                  [&on, copy](const tensor_set& own) {
                                                      return [&on, copy, from = own.at("from"), to = own.at("to")] {
                                                          copy(to.begin(), from.begin(), from.size_bytes(),
                                                               on.native());
                                                      };
                                                  }));
        };
        add(vendor::copy);
#ifdef PRIMLET_PERF_HAS_CUDA
        if (on.engine().name().starts_with("cuda"))
            add(copy_with_kernel);
#endif
    }

    [[nodiscard]] std::string implementation() const override { return "copy"; }
    void run_once() override {}

    void bind(const std::vector<tensor_set>& /*sets*/) override {
        for (const std::unique_ptr<contender>& copier : copiers_)
            copier->bind(sets_);
    }

    double time_round(const round_request& request) override {
        double least = INFINITY;
        for (const std::unique_ptr<contender>& copier : copiers_)
            least =
                std::min(least, copier->time_round({request.warm_seconds / 2, request.timed_seconds / 2, false, 1}));
        return least;
    }

private:
    std::vector<tensor_set> sets_;
    std::vector<std::unique_ptr<contender>> copiers_;
};

} // namespace

std::size_t gpu_set_count(const std::vector<operand>& operands) {
    return static_cast<std::size_t>(std::min(std::ceil(rotated_bytes / std::max(bytes_of(operands), 1.0)), most_sets));
}

std::unique_ptr<contender> make_gpu_contender(stream& on, std::vector<operand> operands, std::string implementation,
                                              call_binder binder) {
    return std::make_unique<gpu_contender>(on, std::move(operands), std::move(implementation), std::move(binder));
}

std::unique_ptr<contender> make_gpu_limit(stream& on, const workload& cost) {
    return std::make_unique<gpu_limit>(on, cost);
}

} // namespace primlet::perf
