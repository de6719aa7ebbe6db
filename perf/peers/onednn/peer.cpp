// oneDNN at its best: its own layouts on huge pages, and a primitive and scratchpad made outside the timing.
#include "peers/onednn/recipes.hpp"
#include "peers/peers.hpp"

#include <cmath>
#include <list>

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
#include <omp.h>
#endif

namespace primlet::perf {
namespace {

using onednn::descriptors;

dnnl::memory::desc to_dnnl(const oracle::layout& tensor) {
    using type = dnnl::memory::data_type;
    static const std::map<data_type, type> types{
        {f32, type::f32}, {bf16, type::bf16},       {f16, type::f16},         {s32, type::s32}, {s8, type::s8},
        {u8, type::u8},   {f8_e4m3, type::f8_e4m3}, {f8_e5m2, type::f8_e5m2}, {s4, type::s4},   {u4, type::u4}};
    if (!types.contains(tensor.type))
        skip("it has no ", name_of(tensor.type), " here");
    if (tensor.shape.empty())
        return {{1}, types.at(tensor.type), dnnl::memory::dims{1}};
    return {{tensor.shape.begin(), tensor.shape.end()},
            types.at(tensor.type),
            dnnl::memory::dims{tensor.strides.begin(), tensor.strides.end()}};
}

/// The primitive for one choice of layouts. Where they differ from a problem's, it works on copies.
class variant {
public:
    variant(const nlohmann::json& op, descriptors given, descriptors chosen)
        : op_(op), given_(std::move(given)), chosen_(std::move(chosen)),
          recipe_(onednn::recipe_for(cpu_, op_, chosen_)), primitive_(recipe_.desc.get()),
          scratchpad_(allocate(recipe_.desc.scratchpad_desc())) {}

    [[nodiscard]] const onednn::recipe& recipe() const { return recipe_; }

    void create() const { const dnnl::primitive dropped{onednn::recipe_for(cpu_, op_, chosen_).desc.get()}; }

    std::function<void()> call_for(const tensor_set& tensors) {
        std::map<std::string, dnnl::memory> used;
        std::vector<dnnl_exec_arg_t> args{{DNNL_ARG_SCRATCHPAD, scratchpad_.get()}};
        for (const auto& [slot, name] : recipe_.slots) {
            if (!used.contains(name))
                used[name] = memory_for(slot, name, tensors.at(name).view().data());
            args.push_back({slot, used.at(name).get()});
        }
        // The C call, since the C++ one builds this vector each time.
        return [this, used, args] {
            dnnl::error::wrap_c_api(
                dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(args.size()), args.data()),
                "oneDNN could not execute");
        };
    }

    /// Puts the result of the call for the first set where the problem expects it.
    void copy_back() {
        if (result_)
            dnnl::reorder{result_, given_result_}.execute(stream_, result_, given_result_);
    }

private:
    dnnl::memory allocate(const dnnl::memory::desc& desc) {
        return {desc, cpu_, owned_.emplace_back(oracle::allocate(desc.get_size())).get()};
    }

    /// Sets that share a tensor share its copy too, so that --cold-cache rotates no more than it does for primlet.
    dnnl::memory memory_for(int slot, const std::string& name, void* data) {
        dnnl::memory given{name == "weights" && !recipe_.weights.is_zero() ? recipe_.weights : given_.at(name), cpu_,
                           data};
        const bool may_differ = name == "weights" ? op_.value("packed", false) : chosen_.at(name) != given_.at(name);
        const dnnl::memory::desc wanted = recipe_.desc.query_md(dnnl::query::exec_arg_md, slot);
        if (!may_differ || wanted.is_zero() || wanted == given.get_desc())
            return given;
        dnnl::memory& copy = copies_[data];
        if (!copy) {
            copy = allocate(wanted);
            dnnl::reorder{given, copy}.execute(stream_, given, copy);
        }
        if (!result_ && name == recipe_.slots.at(DNNL_ARG_DST)) {
            result_ = copy;
            given_result_ = given;
        }
        return copy;
    }

    nlohmann::json op_;
    descriptors given_;
    descriptors chosen_;
    std::vector<oracle::storage> owned_;
    dnnl::engine cpu_{dnnl::engine::kind::cpu, 0};
    dnnl::stream stream_{cpu_};
    onednn::recipe recipe_;
    dnnl::primitive primitive_;
    dnnl::memory scratchpad_;
    std::map<void*, dnnl::memory> copies_;
    dnnl::memory result_;
    dnnl::memory given_result_;
};

class onednn_peer final : public local_contender {
public:
    explicit onednn_peer(const problem& work) : op_(work.describe()) {
        for (const operand& tensor : work.operands())
            given_[tensor.name] = to_dnnl(tensor.arrangement);
    }

    [[nodiscard]] std::string implementation() const override {
        const dnnl::version_t& loaded = *dnnl::version();
        return text(chosen_->recipe().desc.impl_info_str(), " (", loaded.major, '.', loaded.minor, '.', loaded.patch,
                    ')');
    }

    void bind(const std::vector<tensor_set>& sets) override {
        try {
            const std::vector<descriptors> layouts = onednn::layouts_to_try(op_, given_);
            chosen_ =
                std::make_unique<variant>(op_, given_, layouts.size() == 1 ? layouts[0] : fastest_of(layouts, sets[0]));
            local_contender::bind(sets);
        } catch (const dnnl::error& refusal) {
            skip(split(refusal.what(), '.')[0]);
        }
    }

    void run_once() override {
        local_contender::run_once();
        chosen_->copy_back();
    }

    double time_creation() override {
        const int capacity = dnnl::get_primitive_cache_capacity();
        dnnl::set_primitive_cache_capacity(0); // So that every shape is new to it.
        const double seconds = median_seconds([&] { chosen_->create(); });
        dnnl::set_primitive_cache_capacity(capacity);
        return seconds;
    }

private:
    std::function<void()> call_for(const tensor_set& tensors) override { return chosen_->call_for(tensors); }

    /// Each layout that has a real kernel takes turns with the others, and its best turn counts.
    [[nodiscard]] descriptors fastest_of(const std::vector<descriptors>& layouts, tensor_set tensors) const {
        oracle::host_tensor& output = tensors.at(op_.value("output", "dst"));
        output = output.clone(); // The call that is checked may read what it holds.
        std::list<variant> variants;
        std::map<std::size_t, std::function<void()>> calls;
        for (std::size_t index = 0; index < layouts.size(); ++index)
            try {
                if (variant& next = variants.emplace_back(op_, given_, layouts[index]); !next.recipe().is_reference())
                    calls[index] = next.call_for(tensors);
            } catch (const dnnl::error&) { // NOLINT(bugprone-empty-catch): another layout may do.
            }
        std::vector<double> seconds(layouts.size(), INFINITY);
        for (int round = 0; round < 2 && calls.size() > 1; ++round)
            for (const auto& [index, call] : calls)
                seconds[index] = std::min(seconds[index], median_seconds(call));
        return layouts[calls.size() == 1 ? calls.begin()->first : std::ranges::min_element(seconds) - seconds.begin()];
    }

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
    void on_all_threads(int threads, const std::function<void(int)>& body) override {
#pragma omp parallel for schedule(static)
        for (int thread = 0; thread < threads; ++thread)
            body(thread);
    }
#endif

    nlohmann::json op_;
    descriptors given_;
    std::unique_ptr<variant> chosen_;
};
} // namespace

void start_onednn(const std::string& isa) {
    const std::map<std::string, dnnl::cpu_isa> caps{{"baseline", dnnl::cpu_isa::sse41},
                                                    {"avx2", dnnl::cpu_isa::avx2},
                                                    {"avx2_vnni", dnnl::cpu_isa::avx2_vnni},
                                                    {"avx512_core", dnnl::cpu_isa::avx512_core},
                                                    {"avx512", dnnl::cpu_isa::avx512_core_fp16}};
    if (caps.contains(isa) && dnnl::set_max_cpu_isa(caps.at(isa)) != dnnl::status::success)
        refuse("this oneDNN cannot be capped to ", isa);
}

std::unique_ptr<contender> make_onednn_peer(const problem& work, stream& on) {
    if (on.engine().name() != "cpu")
        skip("it runs on the cpu engine");
#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
    omp_set_num_threads(on.threads()); // A oneTBB build takes the count from the arena.
#endif
    try {
        return std::make_unique<onednn_peer>(work);
    } catch (const dnnl::error& refusal) {
        skip(split(refusal.what(), '.')[0]);
    }
}

} // namespace primlet::perf
