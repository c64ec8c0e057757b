from common import OPTIONS, pass_gate, person_of
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path

import weir.wsgi


def hello(request, category):
    pass_gate(request.GET.get("gate"))
    weir.set_cost(30)
    return HttpResponse("hello")


def stream(request, category):
    def chunks():
        yield "first\n"
        pass_gate(request.GET.get("gate"))
        weir.set_cost(40)
        if "broken" in request.GET:
            raise RuntimeError("on purpose")
        yield "second\n"

    return StreamingHttpResponse(chunks())


def fail(request, category):
    raise RuntimeError("on purpose")


urlpatterns = [path(f"<category>/{view.__name__}", view) for view in (hello, stream, fail)]
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
app = weir.wsgi.Weir(
    get_wsgi_application(), identify=lambda environ: person_of(environ.get("HTTP_X_SESSION")), **OPTIONS
)
