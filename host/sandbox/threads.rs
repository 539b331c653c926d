//! Keeping long work off the async threads.

/// Runs `work` off the async threads. All file access, locking and long work must go through here.
///
/// `work` runs to its end even if the caller stops waiting.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|stopped| stopped.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_runtime_is_shutting_down)) => std::future::pending().await,
    }
}

/// Lets the process's other threads go first. Only Linux has a priority for each thread.
pub fn lower_thread_priority() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}
