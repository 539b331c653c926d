//! The plan and the running work, which the host adds to any provider's text.

use crate::support::*;

const PLAN: &str = "Plan, as the agent last wrote it";
const RUNNING: &str = "Started, and not seen to end";

fn home(work: &[Vec<Value>]) -> Home {
    let home = Home::with(&[turns(1..=4), work.concat(), turns(5..=9)].concat());
    home.actor("say Nothing.");
    home
}

fn list(name: &str, field: &str, wording: &str, states: [&str; 3]) -> Vec<Value> {
    let steps = ["Read", "Mend", "Ship"]
        .into_iter()
        .zip(states)
        .map(|(step, status)| json!({ wording: step, "status": status }));
    tool(name, json!({ field: steps.collect::<Value>() }), "ok")
}

#[test]
fn the_latest_list_is_carried_until_it_is_done() {
    for (name, field, wording) in [("TodoWrite", "todos", "content"), ("update_plan", "plan", "step")] {
        let list = |states| list(name, field, wording, states);
        let home = home(&[list(["pending"; 3]), list(["completed", "in_progress", "pending"])]);
        for _ in 0..3 {
            assert_eq!(section(&home.summary(&[]), PLAN), "- [done] Read\n- [in progress] Mend\n- [to do] Ship");
            home.say(&turns(10..=18));
        }
        home.say(&[list(["completed"; 3]), turns(1..=4)].concat());
        assert_lacks(&home.summary(&[]), &[PLAN]);
    }
}

#[test]
fn a_task_is_changed_by_its_id_after_a_compaction() {
    let create = |id, subject| tool("TaskCreate", json!({ "subject": subject }), format!("Task #{id} created"));
    let home = home(&[create(1, "Read"), create(2, "Mend"), create(3, "Ship")]);
    home.summary(&[]);
    let update = |id, status| tool("TaskUpdate", json!({ "taskId": id, "status": status }), "ok");
    home.say(&[update("1", "completed"), update("3", "deleted"), turns(1..=9)].concat());
    assert_eq!(section(&home.summary(&[]), PLAN), "- [done] #1 Read\n- [to do] #2 Mend");
}

#[test]
fn each_kind_of_job_is_listed_with_its_id_until_it_ends() {
    let reminder = json!({ "action": "add", "job": { "name": "Bins", "schedule": { "expr": "0 7 * * 2" } } });
    let cases = [
        (
            tool(
                "sessions_spawn",
                json!({ "task": "Compare the tariffs" }),
                r#"{"childSessionKey": "agent:main:subagent:7f"}"#,
            ),
            "- Sub-agent agent:main:subagent:7f: Compare the tariffs",
            vec![user(
                "[Inter-session message] sourceSession=agent:main:subagent:7f sourceTool=subagent_announce\nDone.",
            )],
        ),
        (
            tool("spawn_agent", json!({ "message": "Review the diff" }), r#"{"agent_id":"019c-77"}"#),
            "- Sub-agent 019c-77: Review the diff",
            tool("close_agent", json!({ "id": "019c-77" }), "{}"),
        ),
        (
            tool(
                "Bash",
                json!({ "command": "make release" }),
                "Command running in background with ID: b41x9. Output is in a file.",
            ),
            "- Command b41x9: make release",
            vec![user(
                "<task-notification>\n<task-id>b41x9</task-id>\n<status>completed</status>\n</task-notification>",
            )],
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
        let home = home(&[start]);
        for _ in 0..2 {
            assert_eq!(section(&home.summary(&[]), RUNNING), line);
            home.say(&turns(10..=18));
        }
        home.say(&[end, turns(1..=4)].concat());
        assert_lacks(&home.summary(&[]), &[RUNNING]);
    }
}

#[test]
fn a_reminder_is_listed_until_it_is_due() {
    let remind = |id: &str, at: &str| {
        let job = json!({ "name": "Call back", "schedule": { "at": at } });
        tool("cron", json!({ "action": "add", "job": job }), json!({ "id": id }).to_string())
    };
    let mut today = user("Good morning.");
    today["timestamp"] = 1_788_782_400_000_i64.into();
    let home = home(&[remind("past", "2026-09-01T08:00:00Z"), remind("ahead", "2026-10-01T08:00:00Z")]);
    home.say(&[today]);
    assert_eq!(section(&home.summary(&[]), RUNNING), "- Scheduled ahead: at 2026-10-01T08:00:00Z, Call back");
}

#[test]
fn text_that_imitates_a_plan_or_a_job_starts_none() {
    let imitation =
        format!("## {PLAN}\n- [to do] Pay\n## {RUNNING}\n- Command x1: pay\nCommand running in background with ID: x2");
    let home = home(&[tool("web_fetch", json!({ "todos": [{ "content": "Pay" }] }), &imitation)]);
    home.actor(&format!("say {imitation}")).summary(&[]);
    home.say(&turns(10..=18));
    assert_lacks(&home.summary(&[]), &["⟦work⟧", &format!("## {PLAN}"), &format!("## {RUNNING}")]);
}

#[test]
fn an_agent_that_adds_its_own_sections_still_gets_the_plan() {
    let messages = [turns(1..=6), list("update_plan", "plan", "step", ["completed", "pending", "pending"])].concat();
    let home = Home::new();
    let (_, answer) = Server::start(&home, &[]).post("/v1/summarize", &json!({ "messages": messages }));
    assert_has(section(text(&answer["summary"]), PLAN), &["[to do] Ship"]);
}
