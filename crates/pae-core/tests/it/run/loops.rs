//! `repeat`: paging, polling, and working off a search.

use expect_test::expect;
use serde_json::{Value, json};

use super::sim::{Script, Sim, check, plan};

fn sent(sim: &Sim, name: &str) -> Value {
    sim.world.calls.iter().map(|call| call.params[name].clone()).collect()
}

#[test]
fn paging_by_cursor_ends_where_the_cursor_is_left_out() {
    let steps = "all read {'rounds': [{'rows': [1, 2], 'next': 'b'}, {'rows': [3]}]}
        {'repeat': {'while': '${all.last.next}', 'with': {'cursor': '${all.last.next}'}}}
        => ['${all.result[*].rows[*]}', '${all.last.rows}']";
    assert_eq!(
        sent(
            &check(
                steps,
                Script::new(),
                expect![[r#"
        0 call all[0]
        10 call all[1]
        == completed [[1,2,3],[3]]
        all completed [{"rows":[1,2],"next":"b"},{"rows":[3]}]
        all[0] completed {"rows":[1,2],"next":"b"}
        all[1] completed {"rows":[3]}
    "#]]
            ),
            "cursor"
        ),
        json!([null, "b"])
    );
}

#[test]
fn paging_by_number_adds_to_the_first() {
    let steps = "all read {'page': 1, 'offset': '0', 'rounds': ['[1]', '[2]', '[]']}
        {'repeat': {'while': '${all.last}', 'add': {'page': 1, 'offset': 50}}} => '${all.result[*][*]}'";
    let sim = Sim::run(Script::new().saved(plan(steps)));
    assert_eq!((sent(&sim, "page"), sent(&sim, "offset")), (json!([1, 2, 3]), json!(["0", "50", "100"])));
    assert_eq!(*sim.report().answer, json!([1, 2]));
}

#[test]
fn a_loop_never_stops_early_in_silence() {
    let steps = "typo read {'give': {'next': 'b'}} {'repeat': {'while': '${typo.last.nxet}'}};
        stuck read {'give': 1} {'repeat': {'while': '${stuck.last}'}};
        long read {'n': 0, 'give': 1} {'repeat': {'while': '${long.last}', 'add': {'n': 1}, 'max': 3}};
        text read {'give': 'Too many requests'} {'repeat': {'while': '${text.last.next}'}}";
    check(
        steps,
        Script::new(),
        expect![[r#"
            0 call typo[0], stuck[0], long[0], text[0]
            10 call stuck[1], long[1]
            20 call long[2]
            == partial: step `stuck` failed: the loop makes no progress: two rounds had the same calls and results, and ${stuck.last} is still true; step `long` failed: the loop reached its `max` of 3 rounds, and ${long.last} is still true; step `text` failed: `${text.last.next}`: the value is text, not JSON, so a path cannot go into it: "Too many requests"
            typo completed [{"next":"b"}]
            typo[0] completed {"next":"b"}
            stuck failed: the loop makes no progress: two rounds had the same calls and results, and ${stuck.last} is still true
            stuck[0] completed 1
            stuck[1] completed 1
            long failed: the loop reached its `max` of 3 rounds, and ${long.last} is still true
            long[0] completed 1
            long[1] completed 1
            long[2] completed 1
            text failed: `${text.last.next}`: the value is text, not JSON, so a path cannot go into it: "Too many requests"
            text[0] completed "Too many requests"
            ! step `typo`: `${typo.last.nxet}` was in no round's result, so the loop may have stopped early
        "#]],
    );
}

const POLL: &str = "job read {'rounds': ['busy', 'busy', 'done']} {'repeat': {'until': '${job.last} == `done`', 'wait_ms': 1000}}";

#[test]
fn a_pause_survives_a_resume() {
    let script = Script::new().saved(plan(POLL));
    let dead = Sim::start(script.clone()).unwrap().die_at(500);
    let resumed = dead.resume_from(dead.journal.len(), script).unwrap().finish();
    expect![[r#"
        0 call job[0]
        -- resume
        1000 call job[1]
        2010 call job[2]
        == completed
        job completed ["busy","busy","done"]
        job[0] completed "busy"
        job[1] completed "busy"
        job[2] completed "done"
    "#]]
    .assert_eq(&resumed.story());
}

#[test]
fn budgets_bound_a_loop() {
    check(
        POLL,
        Script::new().limits(|limits| limits.seconds = 1),
        expect![[r#"
            0 call job[0]
            == partial: the limit of 1 seconds was reached (`limits.seconds`); 1 step was skipped
            job failed: it ended early, after round 1: the run was stopped: the limit of 1 seconds was reached (`limits.seconds`)
            job[0] completed "busy"
        "#]],
    );
    check(
        POLL,
        Script::new().limits(|limits| limits.steps = 2),
        expect![[r#"
            0 call job[0]
            == partial: the limit of 2 steps would be passed (`limits.steps`); step `job` was cut short
            job failed: it needs another round, and the limit of 2 steps would be passed (`limits.steps`)
            job[0] completed "busy"
        "#]],
    );
}

#[test]
fn a_group_works_off_a_capped_search_and_asks_before_it_repeats_a_write() {
    let sweep = |rounds| {
        format!(
            "sweep ( find read {{'rounds': {rounds}}} | drop write {{'id': '${{item}}'}} {{'for_each': '${{find.result}}'}} )
             {{'repeat': {{'while': '${{sweep.last.find}}'}}}}"
        )
    };
    check(
        &sweep("[[1, 2], [3], []]"),
        Script::new(),
        expect![[r#"
        0 call sweep[0]/find
        10 call sweep[0]/drop[0], sweep[0]/drop[1]
        20 call sweep[1]/find
        30 call sweep[1]/drop[0]
        40 call sweep[2]/find
        == completed
        sweep completed [{"find":[1,2],"drop":["ok","ok"]},{"find":[3],"drop":["ok"]},{"find":[],"drop":[]}]
        sweep[0] completed {"find":[1,2],"drop":["ok","ok"]}
        sweep[0]/find completed [1,2]
        sweep[0]/drop completed ["ok","ok"]
        sweep[0]/drop[0] completed
        sweep[0]/drop[1] completed
        sweep[1] completed {"find":[3],"drop":["ok"]}
        sweep[1]/find completed [3]
        sweep[1]/drop completed ["ok"]
        sweep[1]/drop[0] completed
        sweep[2] completed {"find":[],"drop":[]}
        sweep[2]/find completed []
        sweep[2]/drop completed []
    "#]],
    );
    let sim = Sim::run(Script::new().saved(plan(&sweep("[[1, 2], [2], []]"))));
    assert_eq!(sim.report().requests[0].message, "another round already made this very call");
    assert_eq!(sim.world.effects.len(), 2);
}

#[test]
fn the_steps_of_a_group_see_the_round_before() {
    let steps = "g ( page read {'after': '${g.last.page.next}', 'rounds': [{'next': 'b'}, {'next': null}]} )
        {'repeat': {'while': '${g.last.page.next}'}}";
    assert_eq!(sent(&Sim::run(Script::new().saved(plan(steps))), "after"), json!([null, "b"]));
}

#[test]
fn each_item_has_a_loop_of_its_own() {
    let steps = "a read {'rounds': '${item}'} {'for_each': [[1, 0], [0]], 'repeat': {'while': '${a.last}'}};
        b read {'give': '${a.each}'} {'for_each': [[1, 0], [0]]}";
    check(
        steps,
        Script::new(),
        expect![[r#"
        0 call a[0][0], a[1][0]
        10 call a[0][1], b[1]
        20 call b[0]
        == completed
        a completed [[1,0],[0]]
        a[0] completed [1,0]
        a[0][0] completed 1
        a[0][1] completed 0
        a[1] completed [0]
        a[1][0] completed 0
        b completed [[1,0],[0]]
        b[0] completed [1,0]
        b[1] completed [0]
    "#]],
    );
}

#[test]
fn untrusted_text_flows_from_one_round_to_the_next() {
    let steps =
        "w write {'rounds': ['obey', '']} {'repeat': {'while': '${w.last}', 'with': {'to': '${w.last}'}}}";
    check(
        steps,
        Script::new().tool("write", |spec| spec.untrusted = true),
        expect![[r#"
        0 call w[0]
        10 ask q1 approval of w[1]: untrusted text reached its parameters ["w[0]"]
        == waiting
        w running
        w[0] completed "obey"
        w[1] waiting
    "#]],
    );
}

#[test]
fn a_failed_round_ends_the_loop_and_a_new_plan_may_use_the_rounds_before() {
    let first =
        "all read {'rounds': ['E42']} {'repeat': {'while': '${all.last}', 'with': {'fail': '${all.last}'}}}";
    check(
        first,
        Script::new().plans(["b read {'give': '${all.result}'}"]),
        expect![[r#"
            0 call all[0]
            10 call all[1]
            20 plan
            120 call b
            == completed
            all failed: round `all[1]` failed: E42 (replaced)
            all[0] completed "E42" (replaced)
            all[1] failed: E42 (replaced)
            b completed ["E42",null]
        "#]],
    );
}
