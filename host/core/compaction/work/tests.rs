use super::*;
use crate::conversation::Message;
use crate::fixtures::*;

/// Returns the lines of the section after `spans` were compacted one after another.
fn after(spans: &[&[Vec<Message>]]) -> String {
    let compact =
        |carried: String, messages: &&[Vec<Message>]| render(&span(messages), &carrying(Section::Work, &carried), 2000);
    Vec::from_iter(spans.iter().fold(String::new(), compact).lines().skip(1)).join("\n")
}

#[test]
fn the_latest_plan_is_carried_until_it_is_done_or_cancelled() {
    for (name, field, wording) in [("TodoWrite", "todos", "content"), ("update_plan", "plan", "step")] {
        let arguments = |states: [&str; 3]| {
            let steps = ["Read", "Test", "Ship"]
                .into_iter()
                .zip(states)
                .map(|(step, status)| json!({ wording: step, "status": status }));
            json!({ field: Vec::from_iter(steps) })
        };
        let list = |states| tool(name, arguments(states), "ok");
        let start = [list(["pending"; 3]), list(["completed", "in_progress", "pending"])];
        let listed = "- [done] Read\n- [in progress] Test\n- [to do] Ship";
        let cases = [
            (vec![user("Go on.")], listed),
            (failed_tool(name, arguments(["completed"; 3]), "no"), listed),
            (vec![user("What is the time?"), user("Never mind.")], listed),
            (vec![user("Never mind.")], ""),
            (list(["completed"; 3]), ""),
        ];
        for (next, expected) in cases {
            assert_eq!(after(&[&start, &[], &[next]]), expected);
        }
    }
}

#[test]
fn a_task_is_changed_by_its_id_after_a_compaction() {
    let create = |id, subject| tool("TaskCreate", json!({ "subject": subject }), &format!("Task #{id} created"));
    let update = |id, status| tool("TaskUpdate", json!({ "taskId": id, "status": status }), "ok");
    let updates = [update("1", "completed"), update("3", "deleted"), update("9", "completed")];
    assert_eq!(
        after(&[&[create(1, "Read"), create(2, "Test"), create(3, "Ship")], &updates]),
        "- [done] #1 Read\n- [to do] #2 Test"
    );
}

#[test]
fn each_kind_of_job_is_listed_with_its_id_until_it_ends() {
    let reminder = json!({ "action": "add", "job": { "name": "Bins", "schedule": { "expr": "0 7 * * 2" } } });
    let cases = [
        (
            tool("sessions_spawn", json!({ "task": "Compare" }), r#"{"childSessionKey": "agent:main:subagent:7f"}"#),
            "- Sub-agent agent:main:subagent:7f: Compare",
            vec![user("[Inter-session message] sourceSession=agent:main:subagent:7f sourceTool=subagent_announce")],
        ),
        (
            tool(
                "sessions_spawn",
                json!({ "label": "oak", "task": "Ask" }),
                r#"{"childSessionKey": "agent:main:subagent:7f"}"#,
            ),
            "- Sub-agent agent:main:subagent:7f: oak: Ask",
            tool("subagents", json!({ "action": "kill", "target": "oak" }), "{}"),
        ),
        (
            tool("spawn_agent", json!({ "message": "Review the diff" }), r#"{"agent_id":"019c-77"}"#),
            "- Sub-agent 019c-77: Review the diff",
            tool("close_agent", json!({ "id": "019c-77" }), "{}"),
        ),
        (
            tool("Bash", json!({ "command": "make" }), "Command running in background with ID: b41x9. See its file."),
            "- Command b41x9: make",
            vec![user("<task-notification><task-id>b41x9</task-id><status>completed</status></task-notification>")],
        ),
        (
            tool("exec", json!({ "command": "rsync -a in out" }), "Command still running (session calm-otter, pid 7)."),
            "- Command calm-otter: rsync -a in out",
            tool("process", json!({ "action": "poll", "sessionId": "calm-otter" }), "Process exited with code 0."),
        ),
        (
            tool("cron", reminder, r#"{"id": "job-52"}"#),
            "- Scheduled job-52: on `0 7 * * 2`, Bins",
            tool("cron", json!({ "action": "remove", "jobId": "job-52" }), "ok"),
        ),
    ];
    for (start, line, end) in cases {
        let id = line.split(' ').nth(2).unwrap().trim_end_matches(':');
        let not_ends = [
            vec![
                user(format!("Is {id} done?")),
                user(format!("<system-reminder>{id} is still running</system-reminder>")),
            ],
            tool("bash", json!({ "command": format!("cat {id}.log") }), "Process exited with code 0."),
            tool("stop", json!({ "id": format!("{id}0") }), "ok"),
            failed_tool("stop", json!({ "id": id }), "denied"),
        ];
        let start = [start];
        assert_eq!(after(&[&start, &not_ends]), line);
        assert_eq!(after(&[&start, &not_ends, &[end]]), "");
    }
}

#[test]
fn a_reminder_is_listed_until_it_is_due() {
    let remind = |id: &str, at: &str| {
        let job = json!({ "name": "Call back", "schedule": { "at": at } });
        tool("cron", json!({ "action": "add", "job": job }), &json!({ "id": id }).to_string())
    };
    let today = vec![Message { time: Some(1_788_782_400_000), ..user("Good morning.") }];
    let messages = [remind("past", "2026-09-01T08:00:00Z"), remind("ahead", "2026-10-01T08:00:00Z"), today];
    assert_eq!(after(&[&messages]), "- Scheduled ahead: at 2026-10-01T08:00:00Z, Call back");
}
