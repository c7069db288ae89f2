#![doc = include_str!("../README.md")]

#[expect(missing_docs, reason = "the name of a case says what it checks")]
mod engine;
mod journal;
#[expect(missing_docs, reason = "likewise")]
mod runs;
mod store;
mod support;

pub use store::Store;

/// What [`tests!`] expands to.
#[doc(hidden)]
pub mod cases {
    pub use crate::{engine::*, journal::*, runs::*, store::run};
}

/// Declares a `#[test]` for each case. The block gives a new, empty [`Store`], and may use the names of the module that
/// calls this.
#[macro_export]
macro_rules! tests {
    ($(#[$attribute:meta])* $store:block) => {
        async fn store_under_test() -> $crate::Store $store

        $crate::tests!(@module required [$(#[$attribute])*]
            records_come_back_whole_and_in_order
            of_many_that_create_or_claim_at_once_one_succeeds
            a_dropped_log_keeps_its_records_and_frees_the_run
            any_text_is_kept_as_it_is
            many_runs_are_written_at_once
            parallel_approvals_are_answered_one_by_one
            of_a_yes_and_a_no_at_once_one_is_taken
            a_live_owner_is_the_only_one_and_takes_answers
            a_resume_keeps_its_settings_and_may_allow_more
            a_changed_tool_refuses_the_resume_and_loses_nothing
            a_scope_sees_only_its_own_runs
            runs_are_searched_deleted_and_pruned
            requests_and_runs_are_listed_in_pages
            only_runs_with_work_to_do_are_runnable
            a_suspended_run_ends_its_calls_and_starts_no_more
        );
        $crate::tests!(@module optional [$(#[$attribute])*]
            another_engine_watches_and_cancels_a_live_run
            a_claim_clears_a_request_to_cancel
            a_list_shows_the_usage
            memory_recalls_only_trusted_plans_of_its_scope
            seen_results_are_replaced_and_forgotten_by_scope
        );
    };
    (@module $module:ident $attributes:tt $($case:ident)*) => {
        mod $module {
            $($crate::tests!(@case $attributes $case);)*
        }
    };
    (@case [$($attribute:tt)*] $case:ident) => {
        #[test]
        $($attribute)*
        fn $case() {
            $crate::cases::run(async { $crate::cases::$case(&super::store_under_test().await).await });
        }
    };
}
