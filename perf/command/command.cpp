#include "command/command.hpp"

#include "command/bounds.hpp"
#include "drivers/absent.hpp"
#include "drivers/attributes.hpp"
#include "measure/memory.hpp"

namespace primlet::perf {
namespace {

/// Counts without making a job, so that too large a command is refused at once.
void require_bounded(const token_list& tokens) {
    double jobs = 0;
    for_each_request(tokens, reading::names, [&](const request& next) {
        const double combinations = next.general.count() * next.own.count();
        if (combinations > bounds::combinations)
            refuse("the comma lists give more than ", bounds::combinations, " combinations");
        jobs += combinations;
        if (jobs > bounds::jobs)
            refuse("the command has more than ", bounds::jobs, " problems");
    });
}

/// Each call sets some general options itself, and the others tell one replay from another.
std::string replay_name(const request& call, option_values general) {
    for (const option& entry : settings::options())
        if (is_one_of(entry.name, "engine threads grid rotate"))
            general.at(entry.name) = entry.fallback;
    return *call.source.file + call.general.flags_for(general);
}

/// A request's problem, read once for all its combinations.
struct given_problem {
    explicit given_problem(const request& from) : spelling(from.problem) {
        if (from.owner.make == nullptr) {
            spelling = read_absent_problem(from.owner, spelling);
            lack = text("primlet-perf has no driver --", from.owner.name);
            return;
        }
        try {
            spelling = shapes.emplace(spelling, from.owner.keys).to_text();
        } catch (const unsupported& reason) {
            lack = reason.what();
        }
    }

    std::string spelling;
    std::optional<problem_shapes> shapes;
    std::string lack; ///< Why there are no shapes.
};

/// Too big a problem is a mistake on the command line. A file may be meant for a larger machine, so there it is
/// skipped.
void require_room(const request& from, const problem& work, const settings& how) try {
    require_memory(work, how);
} catch (const unsupported& reason) {
    if (from.source.file == nullptr)
        refuse(reason.what());
    throw;
}

class job_maker {
public:
    explicit job_maker(const std::function<void(const job&)>& visit) : visit_(visit) {}

    void operator()(const request& next) {
        const given_problem given{next};
        // benchdnn matches the whole line. The problem alone is tried too, so that ^ can anchor it.
        const bool always_matches = !next.matches || next.matches(given.spelling);
        const std::string driver_flag = "--" + next.owner.name;
        next.general.for_each_combination([&](const option_values& general) {
            job blank{driver_flag + next.general.flags_for(general), given.spelling, settings{general}};
            if (next.source.tally)
                blank.traced = {replay_name(next, general), *next.source.tally};
            next.own.for_each_combination([&](const option_values& own) {
                const std::string own_flags = next.own.flags_for(own);
                if (!always_matches && !next.matches(text(driver_flag, own_flags, ' ', given.spelling)))
                    return;
                if (seen_++ < next.start)
                    return;
                job made = blank;
                made.flags += own_flags;
                add_work(made, next, given, general, own);
                visit_(made);
            });
        });
    }

private:
    static void add_work(job& made, const request& from, const given_problem& given, const option_values& general,
                         const option_values& own) try {
        if (!given.shapes) {
            made.skip_reason = given.lack;
            return;
        }
        from.own.require_supported(own);
        std::shared_ptr<const problem> work = from.owner.make(own, *given.shapes, made.how);
        work->validate();
        from.general.require_supported(general);
        require_room(from, *work, made.how);
        if (const option math = math_mode_option(); own.contains(math.name) && own.at(math.name) != math.fallback) {
            option_values strict = own;
            strict.at(math.name) = math.fallback;
            made.strict_work = from.owner.make(strict, *given.shapes, made.how);
        }
        made.work = std::move(work);
    } catch (const unsupported& reason) {
        made.skip_reason = reason.what();
    }

    const std::function<void(const job&)>& visit_;
    std::int64_t seen_ = 0;
};

} // namespace

command read_command(token_list tokens) {
    require_bounded(tokens);
    command read{std::move(tokens), {}, settings{option_state{settings::options()}.first_combination()}};
    std::optional<std::string> peer_isa;
    const std::function<void(const job&)> take_note = [&](const job& next) {
        if (read.job_count++ == 0)
            read.first_settings = next.how;
        read.longest_shapes = std::max(read.longest_shapes, next.shapes.size());
        read.engines.try_emplace(next.how.engine, next.how);
        if (!next.work || next.how.peers.empty())
            return;
        // A peer's library can be capped only once in a process.
        if (peer_isa.value_or(next.how.isa) != next.how.isa)
            refuse("a run with a peer takes one --isa; time each in a run of its own");
        peer_isa = next.how.isa;
        for (const std::string& name : next.how.peers)
            if (next.how.times)
                read.peers.try_emplace(name, next.how.isa);
    };
    job_maker make_jobs{take_note};
    const final_state last = for_each_request(read.tokens, reading::whole, [&](const request& next) {
        read.names_problems = true;
        make_jobs(next);
    });
    read.switches = last.switches;
    if (read.job_count == 0)
        read.first_settings = settings{last.general.first_combination()};
    return read;
}

void for_each_job(const command& wanted, const std::function<void(const job&)>& visit) {
    for_each_request(wanted.tokens, reading::whole, job_maker{visit});
}

} // namespace primlet::perf
