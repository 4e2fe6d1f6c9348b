//! The cases that any rig can run. Here each is a test; the VM runs all of them in both modes.

/// Hands the list of cases to another macro.
macro_rules! with_cases {
    ($then:ident) => {
        $then! {
            hard_cases::any_split_of_the_bytes_gives_the_same_record,
            hard_cases::a_request_in_partial_writes_is_one_request,
            hard_cases::a_chunked_error_reply_is_joined,
            hard_cases::a_reused_descriptor_is_not_taken_for_its_old_socket,
            hard_cases::two_connections_at_once_keep_their_own_replies,
            hard_cases::each_request_on_a_kept_connection_has_its_status,
            hard_cases::more_open_connections_than_are_followed_are_marked,
            hard_cases::the_pod_is_found_behind_100_kib_of_environment,
            hard_cases::an_error_beyond_the_limit_is_cut_and_says_so,
            hard_cases::a_pod_name_that_is_cut_is_left_out,
            hard_cases::a_multus_del_that_was_refused_is_a_failure_despite_exit_0,
            hard_cases::another_daemon_may_refuse_a_del_harmlessly,
            hard_cases::a_daemon_that_closes_before_the_request_is_seen,
            hard_cases::a_missing_socket_has_its_errno,
            hard_cases::a_killed_plugin_has_its_signal,
            hard_cases::a_plugin_that_prints_no_cni_error_has_its_stderr,
            hard_cases::every_verb_is_named,
            hard_cases::a_hung_call_shows_as_running_and_then_ends_under_the_same_id,
            privacy::nothing_of_impostors_or_other_processes_reaches_the_ring,
            privacy::a_plugin_is_found_in_any_spelling_of_its_search_path,
            privacy::a_wrapper_script_is_one_call_without_its_helpers,
            privacy::a_shell_plugin_keeps_its_redirected_output_apart,
            privacy::no_environment_request_body_or_good_reply_reaches_the_ring,
            recordings::every_recording_of_multus_gives_its_cause,
        }
    };
}
pub(super) use with_cases;
