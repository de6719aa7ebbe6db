#include "command/requests.hpp"

#include "command/bounds.hpp"
#include "command/words.hpp"
#include "drivers/absent.hpp"

#include <set>

namespace primlet::perf {
namespace {

/// benchdnn's options that change nothing here.
bool is_ignored(std::string_view name) {
    static const std::set<std::string, std::less<>> names = [] {
        const std::vector<std::string> listed = split(
            "allow-enum-tags-only attr-acc-mode attr-deterministic attr-same-pd-check attr-scratchpad buffer-prefix "
            "canonical check-ref-impl cpu-isa-hints ctx-exe ctx-init execution-mode fast-ref fast-ref-gpu "
            "fix-times-per-prb global-impl global-skip-impl impl mem-check memory-kind mode-modifier num-streams "
            "perf-template repeats-per-prb skip-impl stream-kind summary verbose",
            ' ');
        return std::set<std::string, std::less<>>{listed.begin(), listed.end()};
    }();
    return names.contains(name);
}

bool is_verbosity(std::string_view word) {
    return word.starts_with("-v") && word.find_first_not_of("0123456789", 2) == std::string_view::npos;
}

const driver* find_driver(std::string_view name) {
    for (const std::vector<driver>* table : {&drivers(), &absent_drivers()})
        if (const auto named = std::ranges::find(*table, name, &driver::name); named != table->end())
            return &*named;
    return nullptr;
}

class request_reader {
public:
    request_reader(reading depth, const std::function<void(const request&)>& visit) : depth_(depth), visit_(visit) {}

    void read(const token& next) { next.tally ? read_call(next) : read_word(next, next.word); }

    [[nodiscard]] const final_state& state() const { return state_; }

private:
    /// Merging moves a call, so it must not inherit from the one before. --match picks among the calls.
    void read_call(const token& call) const {
        request_reader alone = *this;
        alone.state_.general.set("grid", "");
        alone.state_.general.set("rotate", "");
        const std::string command = call.command();
        std::string_view rest = command;
        for (std::string_view word = take_word(rest); !word.empty(); word = take_word(rest)) {
            if (!word.starts_with("--"))
                alone.matches_ = matches_;
            alone.read_word(call, word);
        }
    }

    void read_word(const token& source, std::string_view word) try {
        if (word == "-h")
            state_.switches.help = true;
        else if (word.starts_with("--") && !(word.starts_with("--case=") && driver_ == find_driver("graph")))
            read_option(word.substr(2));
        else if (!is_verbosity(word))
            read_problem(source, word);
    } catch (const usage_error& error) {
        source.blame(word, error.what());
    }

    void read_option(std::string_view word) {
        const std::size_t equals = word.find('=');
        const std::string_view name = word.starts_with("bia_dt=") ? "bia-dt" : word.substr(0, equals);
        const bool has_value = equals != std::string_view::npos;
        if ((!has_value && read_switch(name)) || is_ignored(name))
            return;
        if (!set(name, has_value ? word.substr(equals + 1) : "") && (name != "batch" || has_value))
            refuse(driver_ != nullptr
                       ? text("--", driver_->name, " has no such option")
                       : "there is no such option; a driver's options come after the driver, such as --matmul");
        if (!has_value)
            refuse("the option needs a value, as in --", name, "=VALUE");
    }

    bool set(std::string_view name, std::string_view value) {
        if (name == "match" || name == "start") {
            if (depth_ == reading::whole && name == "match")
                matches_ = compile_pattern(std::string{value});
            else if (depth_ == reading::whole)
                start_ = value.empty() ? 0 : read_integer(std::string{value}, 0);
            return true;
        }
        const option* entry = state_.general.set(name, value);
        if (entry == nullptr && own_)
            entry = own_->set(name, value);
        if (entry != nullptr && depth_ == reading::whole)
            entry->check_list(value);
        return entry != nullptr;
    }

    bool read_switch(std::string_view name) {
        command_switches& given = state_.switches;
        for (const auto& [spelling, flag] : {std::pair{"help", &given.help},
                                             {"version", &given.version},
                                             {"machine", &given.machine},
                                             {"json", &given.json}})
            if (name == spelling)
                return *flag = true;
        if (name == "fresh-input")
            return set(name, "true");
        const driver* const named = name == "reset" ? driver_ : find_driver(name);
        if (name == "reset" || (named != nullptr && named != driver_))
            start(named);
        return name == "reset" || named != nullptr;
    }

    void start(const driver* next) {
        if (driver_ != nullptr)
            matches_ = nullptr;
        if (driver_ = next; next != nullptr)
            own_.emplace(next->options);
    }

    void read_problem(const token& source, std::string_view word) const {
        const bool starts_with_digit = word.find_first_of("0123456789") == 0;
        if (!starts_with_digit && (driver_ == nullptr || (driver_->make != nullptr && driver_->keys.empty())))
            refuse("expected an option such as --mode=P, or a problem such as 64x128:128x32");
        if (!own_)
            refuse("a problem needs a driver before it, such as --matmul");
        if (word.size() > bounds::problem_bytes)
            refuse("a problem is at most ", bounds::problem_bytes, " characters long");
        visit_({source, word, *driver_, state_.general, *own_, matches_, start_});
    }

    reading depth_;
    const std::function<void(const request&)>& visit_;
    final_state state_;
    const driver* driver_ = nullptr;
    std::optional<option_state> own_;
    matcher matches_;
    std::int64_t start_ = 0;
};

} // namespace

final_state for_each_request(const token_list& tokens, reading depth,
                             const std::function<void(const request&)>& visit) {
    request_reader reader{depth, visit};
    for (const token* next : tokens.in_order)
        reader.read(*next);
    return reader.state();
}

} // namespace primlet::perf
