#include "command/command.hpp"

#include "command/pattern.hpp"
#include "measure/memory.hpp"

#include <cctype>

namespace primlet::perf {
namespace {

/// benchdnn's options that change nothing here.
constexpr std::string_view ignored_options =
    "allow-enum-tags-only attr-acc-mode attr-deterministic attr-same-pd-check attr-scratchpad canonical check-ref-impl "
    "cpu-isa-hints ctx-exe ctx-init execution-mode fast-ref fast-ref-gpu fix-times-per-prb global-impl "
    "global-skip-impl "
    "impl mem-check memory-kind mode-modifier num-streams perf-template repeats-per-prb skip-impl stream-kind summary "
    "verbose";

class command_reader {
public:
    void read(const token& next) {
        try {
            if (next.word.starts_with("--"))
                read_option(next.word.substr(2));
            else if (next.word == "-h")
                command_.help = true;
            else if (!next.word.starts_with("-v")) // benchdnn's verbosity.
                read_problem(next.word);
        } catch (const usage_error& error) {
            next.blame(error.what());
        }
    }

    command finish() {
        for (const option_values& values : shared_.combinations())
            command_.last_settings.emplace_back(values);
        return std::move(command_);
    }

private:
    void read_option(const std::string& word) {
        const std::size_t equals = word.find('=');
        const std::string name = word.starts_with("bia_dt=") ? "bia-dt" : word.substr(0, equals);
        if (equals == std::string::npos && read_switch(name))
            return;
        const std::string value = equals == std::string::npos ? "" : word.substr(equals + 1);
        if (is_one_of(name, ignored_options))
            return;
        if (name == "match")
            matches_ = compile_pattern(value);
        else if (name != "batch" && !shared_.set(name, value) && !(own_ && own_->set(name, value)))
            refuse(driver_ != nullptr
                       ? text("--", driver_->name, " has no such option")
                       : "there is no such option; a driver's options come after the driver, such as --matmul");
        if (equals == std::string::npos)
            refuse("the option needs a value, as in --", name, "=VALUE");
    }

    bool read_switch(const std::string& name) {
        const std::map<std::string, bool*> switches{{"help", &command_.help},
                                                    {"version", &command_.version},
                                                    {"machine", &command_.machine},
                                                    {"json", &command_.json}};
        const auto named = std::ranges::find(drivers(), name, &driver::name);
        if (switches.contains(name))
            *switches.at(name) = true;
        else if (name == "fresh-input")
            shared_.set(name, "true");
        else if (name == "reset")
            start(driver_);
        else if (named == drivers().end())
            return false;
        else if (&*named != driver_)
            start(&*named);
        return true;
    }

    void start(const driver* next) {
        if (driver_ != nullptr)
            matches_ = nullptr;
        if (driver_ = next; next != nullptr)
            own_.emplace(next->options);
    }

    void read_problem(const std::string& word) {
        if (word.empty() || std::isdigit(static_cast<unsigned char>(word[0])) == 0)
            refuse("expected an option such as --mode=P, or a problem such as 64x128:128x32");
        if (!own_)
            refuse("a problem needs a driver before it, such as --matmul");
        if (word.size() > 1000)
            refuse("a problem is at most 1000 characters long");
        command_.names_problems = true;
        for (const option_values& shared : shared_.combinations())
            for (const option_values& own : own_->combinations())
                add_job({text("--", driver_->name, shared_.flags_for(shared), own_->flags_for(own)), word,
                         settings{shared}, nullptr, ""},
                        own);
    }

    void add_job(job next, const option_values& own) {
        try {
            const problem_shapes shapes{next.shapes};
            next.shapes = shapes.to_text();
            if (matches_ && !matches_(next.shapes))
                return;
            std::shared_ptr<const problem> work = driver_->make(own, shapes, next.how);
            work->validate();
            require_memory(*work, next.how);
            require_one_peer_isa(next.how);
            next.work = std::move(work);
        } catch (const unsupported& reason) {
            next.skip_reason = reason.what();
        }
        command_.jobs.push_back(std::move(next));
    }

    /// A peer's library can be capped only once in a process.
    void require_one_peer_isa(const settings& how) {
        if (how.peers.empty())
            return;
        if (peer_isa_.value_or(how.isa) != how.isa)
            refuse("a run with a peer takes one --isa; time each in a run of its own");
        peer_isa_ = how.isa;
    }

    command command_;
    option_state shared_{settings::options()};
    const driver* driver_ = nullptr;
    std::optional<option_state> own_;
    matcher matches_;
    std::optional<std::string> peer_isa_;
};

} // namespace

command read_command(const std::vector<token>& tokens) {
    command_reader reader;
    for (const token& next : tokens)
        reader.read(next);
    return reader.finish();
}

} // namespace primlet::perf
