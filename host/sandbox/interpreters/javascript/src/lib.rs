//! QuickJS, with its modules and one function supplied by the host.

use recap::interpreters::runtime;
use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::{CatchResultExt, Context, Ctx, Exception, Function, Module, Runtime};

wit_bindgen::generate!({ path: "../../bundled", world: "interpreter" });

/// Reached before the host's limit on the machine's stack, so that endless recursion is an exception with a line.
const STACK_BYTES: usize = 320 << 10;

struct Interpreter;

impl Guest for Interpreter {
    fn run(entry: String) -> Result<(), String> {
        let engine = Runtime::new().map_err(|error| error.to_string())?;
        engine.set_max_stack_size(STACK_BYTES);
        engine.set_loader(HostModules, HostModules);
        let context = Context::full(&engine).map_err(|error| error.to_string())?;
        let outcome = context.with(|ctx| drive(&ctx, entry).catch(&ctx).map_err(|error| error.to_string()));
        // The instance is thrown away, so freeing its objects would only take time.
        std::mem::forget((context, engine));
        outcome
    }
}

export!(Interpreter);

/// Whenever no promise can go on, calls the entry's `step`, until that returns false.
fn drive(ctx: &Ctx, entry: String) -> rquickjs::Result<()> {
    ctx.globals().set("callHost", Function::new(ctx.clone(), |request: String| runtime::call(&request))?)?;
    let module: rquickjs::Object = Module::import(ctx, entry)?.finish()?;
    let step: Function = module.get("step")?;
    loop {
        while ctx.drain_jobs().is_err() {}
        if !step.call::<_, bool>(())? {
            return Ok(());
        }
    }
}

struct HostModules;

impl Resolver for HostModules {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        importer: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<String> {
        runtime::resolve(importer, name).map_err(|cause| Exception::throw_message(ctx, &cause))
    }
}

impl Loader for HostModules {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<Module<'js>> {
        let source = runtime::source(name).ok_or_else(|| rquickjs::Error::new_loading(name))?;
        Module::declare(ctx.clone(), name, source)
    }
}
